"""The packages and `cmake --install`, installed far from the checkout and used from there."""

import json
import re
import shlex

import pytest

from support import ROOT, provision, run, sandbox, sidelight
from support.scripted import command

pytestmark = pytest.mark.static


def commands():
    return re.findall(r"^  ([a-z]+) ", sidelight("--help").stdout, re.MULTILINE)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run([ROOT / "scripts/package", directory], timeout=1200)
    return directory


@pytest.fixture(scope="module")
def from_deb(dist, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    dpkg = ["dpkg", f"--root={root}", f"--log={root}/log", "--force-unsafe-io"]
    run([*dpkg, "--install", *dist.glob("*.deb")])
    assert run([*dpkg, "--verify", "sidelight"]).stdout == ""
    return root / "usr"


@pytest.fixture(scope="module")
def from_tarball(dist, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("local")
    run(["tar", "-xf", *dist.glob("*.tar.gz"), "--strip-components=1", "-C", prefix])
    return prefix


@pytest.fixture
def from_clone(tmp_path):
    provision.apt("git")
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    # Under sudo the checkout is another user's.
    (tmp_path / "gitconfig").write_text("[safe]\ndirectory = *\n")
    run(["git", "clone", "-q", ROOT, clone], env={"GIT_CONFIG_GLOBAL": tmp_path / "gitconfig"})
    # Optimising would triple the time, and the other builds do it.
    run(["cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=None"], cwd=clone)
    run(["cmake", "--build", "build", "-j2"], cwd=clone, timeout=1200)
    run(["cmake", "--install", "build", "--prefix", prefix], cwd=clone)
    run(["rm", "-r", clone])
    return prefix


@pytest.mark.parametrize(
    "origin", ["from_deb", "from_tarball", pytest.param("from_clone", marks=pytest.mark.full)]
)
def test_an_installation_records_and_reports(request, tmp_path, origin):
    prefix = request.getfixturevalue(origin)

    def installed(*arguments):
        return run([prefix / "bin/sidelight", *arguments], cwd=tmp_path).stdout

    installed("check")
    installed("record", "--", *command("launches=123"))
    assert re.search(r"\b123\b.* cudaLaunchKernel", installed("stats", "sidelight1.sltrace"))
    report = installed("report", "--json", "--html", "report.html", "sidelight1.sltrace")
    assert json.loads(report)["findings"] == []
    assert "</html>" in (tmp_path / "report.html").read_text()
    assert len([*prefix.glob("share/man/man1/sidelight*")]) == len(commands()) + 1
    assert [*prefix.glob("share/zsh/*/_sidelight")]
    units = [path.name for path in prefix.glob("lib/systemd/system/*")]
    assert units and units == [path.name for path in ROOT.glob("deploy/**/*.service")]


def test_the_packaged_binary_is_static_and_comes_with_its_libraries_terms(from_tarball):
    assert "DYNAMIC" not in run(["readelf", "-l", from_tarball / "bin/sidelight"]).stdout
    docs = from_tarball / "share/doc/sidelight"
    sources = re.findall(r"^  ([\w.+-]+)=\d", (docs / "NOTICE").read_text(), re.MULTILINE)
    assert {"glibc", "elfutils", "libbpf", "libiberty", "libzstd"} <= set(sources)
    for name in [*sources, "LGPL-2.1", "LGPL-3"]:
        assert "copyright" in (docs / "licenses" / name).read_text().lower()
    packed = run(["tar", "-tf", docs / "source.tar.gz"]).stdout.split()
    wanted = {str(path.relative_to(ROOT)) for path in ROOT.glob("user/**/*.c")}
    assert wanted < {name.partition("/")[2] for name in packed}


def test_each_manual_page_holds_all_of_its_commands_help(from_deb):
    provision.apt("groff-base")
    for name in commands():
        source = run(["zcat", from_deb / f"share/man/man1/sidelight-{name}.1.gz"]).stdout
        page = run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n"], input=source)
        assert page.stderr == ""
        words = sidelight(name, "--help").stdout.split()[1:]
        assert set(words) <= set(page.stdout.split()), name


def bash_offers(prefix, line):
    words = line.split(" ")
    script = f"""source {prefix}/share/bash-completion/completions/sidelight
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _sidelight {prefix}/bin/sidelight {shlex.join(words[:-3:-1])}; echo "${{COMPREPLY[@]}}" """
    return run(["bash", "-c", script]).stdout.split()


def zsh_offers(prefix, line):
    """Presses Ctrl-D, which lists the completions, in a real shell on a terminal."""
    provision.apt("zsh")
    setup = f"fpath=({prefix}/share/zsh/* $fpath); path+={prefix}/bin; autoload compinit"
    with sandbox.Terminal(["zsh", "-f"]) as terminal:
        terminal.type(f"stty rows 99 cols 200; {setup}; compinit -uD; echo re''ady\n")
        terminal.expect("ready")
        terminal.expect("\x1b[?2004h", count=2)  # the line editor is waiting
        terminal.type(f"{line}\x04\x15echo do''ne\n")
        terminal.expect("done\r")
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\x00", " ", terminal.screen).split()


@pytest.mark.parametrize("offers", [bash_offers, zsh_offers])
def test_commands_options_and_their_values_are_completed(from_deb, offers):
    cases = {
        "sidelight st": ({"stacks", "stats", "status"}, "record"),
        "sidelight record --": ({"--output", "--pid", "--cgroup", "--no-bpf"}, "--html"),
        "sidelight why --": ({"--slurm", "--hosts", "--hostfile", "--via", "--json"}, "--cgroup"),
        "sidelight export -t ": ({"perfetto", "sqlite", "jsonl"}, "nccl_sum"),
        "sidelight stats --report n": ({"nccl_sum", "nic_sum", "nvtx_sum"}, "step_sum"),
    }
    for line, (wanted, unwanted) in cases.items():
        offered = set(offers(from_deb, line))
        assert wanted <= offered and unwanted not in offered, line
