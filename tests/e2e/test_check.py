"""`sidelight check`, and tracing on machines that are locked down."""

import json
import shutil
from pathlib import Path

import pytest

from support import ROOT, SIDELIGHT, Job, Trace, build, run, sandbox, sidelight
from support.scripted import command, copies, sizes

NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def obstacle(prefix, binary=SIDELIGHT):
    """What `check` says under `prefix`, where it must fail."""
    assert json.loads(run([*prefix, binary, "check", "--json"], status=1).stdout)["ok"] is False
    done = run([*prefix, binary, "check"], status=1)
    return done.stdout + done.stderr


@pytest.mark.core
@pytest.mark.smoke
def test_check_passes_where_tracing_works():
    assert json.loads(sidelight("check", "--json").stdout)["ok"] is True


def test_an_ordinary_user_is_told_to_use_sudo(public_dir):
    binary = shutil.copy(SIDELIGHT, public_dir)
    message = obstacle(sandbox.as_user(), binary)
    assert "CAP_BPF" in message and "sudo" in message

    line = [binary, "record", "-o", "t.sltrace", "--", "touch", "ran"]
    assert "sudo" in run([*sandbox.as_user(), *line], status=1, cwd=public_dir).stderr
    assert list(public_dir.iterdir()) == [Path(binary)]


def test_a_container_without_capabilities_is_named():
    with sandbox.Namespace(pids=True) as container:
        container.mount("-t", "tmpfs", "tmpfs", "/run")
        container.path("/run/.containerenv").touch()
        message = obstacle([*container.enter, *NO_CAPABILITIES])
    assert "CAP_BPF" in message and "container" in message and "--privileged" in message


def test_a_seccomp_filter_is_named():
    assert "seccomp" in obstacle([build.program("system.c"), "without-bpf"])


def test_missing_btf_is_named():
    with sandbox.Namespace() as namespace:
        namespace.mount("-t", "tmpfs", "tmpfs", "/sys/kernel/btf")
        assert "CONFIG_DEBUG_INFO_BTF" in obstacle(namespace.enter)


@pytest.mark.full
def test_lockdown_is_named():
    """In a guest of its own, because only a reboot ends a lockdown."""
    script = (
        "mount -t securityfs none /sys/kernel/security; "
        'echo confidentiality > /sys/kernel/security/lockdown || exit 3; exec "$0" check'
    )
    done = run(
        [ROOT / "scripts/vm", "6.12", "--", "sh", "-c", script, SIDELIGHT], status=1, timeout=900
    )
    assert "lockdown=" in done.stdout + done.stderr


@pytest.mark.parametrize("disabled", ["", "multi-uprobe"], ids=["default", "perf-event"])
def test_tracing_needs_no_tracefs(out, disabled):
    with sandbox.Namespace() as namespace:
        for directory in ("/sys/kernel/tracing", "/sys/kernel/debug"):
            if Path(directory).is_dir():
                namespace.mount("-t", "tmpfs", "tmpfs", directory)
        line = [*namespace.enter, SIDELIGHT, "record", "-o", out, "--", *command("copies=10")]
        run(line, env={"SIDELIGHT_DISABLE": disabled})
    trace = Trace(out)
    assert sizes(trace) == copies(10)
    assert trace.events("sched") and trace.events("counter", "short_syscalls") + trace.events(
        "syscall"
    )


def test_a_job_whose_libraries_are_out_of_reach_is_listed_as_not_traced(out, public_dir):
    only_bpf = ["setpriv", "--bounding-set=-all,+bpf,+perfmon"]
    program = Path(shutil.copy(command()[0], public_dir))
    with Job([*sandbox.as_user(), program, "pause=ready"]) as job:
        job.expect("ready")
        program.unlink()  # now only /proc leads to it
        done = run([*only_bpf, SIDELIGHT, "record", "-o", out, "-d", "0.1", "--pid", job.pid])
    assert "may not read its libraries" in done.stderr
    assert "may not read its libraries" in sidelight("info", out).stdout
