"""Builds, seeds and runs the libFuzzer targets of tests/fuzz. scripts/fuzz is its command line."""

import argparse
import dataclasses
import gzip
import itertools
import json
import sqlite3
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import build, profiles, provision, reference_reader
from .cache import cached
from .paths import ROOT, WORKLOADS
from .process import run

GOLDEN = ROOT / "tests/golden/v1.sltrace"
# Inputs that once made a target fail, in a directory for each target.
FOUND = ROOT / "tests/fuzz/found"
LIMITS = ["-timeout=25", "-rss_limit_mb=2048"]


def _traces():
    """The golden trace as it is, and each of its chunks as bare contents."""
    chunks = {}
    for header, content in reference_reader.blocks(GOLDEN.read_bytes()):
        chunks.setdefault(header.chunk_number, []).append(content)
    return [GOLDEN.read_bytes(), *map(b"|BLOCK|".join, chunks.values())]


def small_library():
    packed = "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,--no-as-needed"
    flags = ["-g0", "-nostartfiles", packed, "-libverbs"]
    return build.library("libseed.so", WORKLOADS / "fuzz_seed.c", flags=flags)


def _interpreters():
    return [bytes([version]) + struct.pack("<Q", 2048) * 128 for version in range(5)]


def _exceptions():
    """Every object is at 2048, and is its own type, with the flags of all kinds or of one."""
    quoted = b'\0Traceback (most recent call last):\n  File "a.py", line 1, in f\nx.E: token=y\n'
    seeds = [quoted, quoted[:-13] + b"\n ... \nx\nE: z\nOriginal " + quoted[1:]]
    for version, flags in itertools.product(range(7), (1 << 24, 1 << 26, 1 << 28, 0x55 << 24)):
        words = [2048] * 21 + [flags] + [2048] * 42
        seeds.append(bytes([version]) + struct.pack("<64Q", *words))
    return seeds


def _proc_files():
    return [
        b"7f00-7f80 r-xp 00001000 fe:00 1234    /opt/lib cuda.so.1 (deleted)\n1-2 rw-p 0 0:0 0\n",
        b"python\0-m\0torch.distributed.run\0--token\0x\0--api-key=y\0https://a:b@c/?key=d\0",
        b"RANK=3\0WORLD_SIZE=8\0MASTER_ADDR=n1\0MASTER_PORT=1\0SLURM_JOB_ID=7\0",
        b"4:memory:/kubepods/pod" + b"0123-" * 8 + b"/" + b"ab" * 32 + b"\n0::/\n",
    ]


def _names():
    return [
        b"_Z5scalePfi",
        b"_ZN2at6native6kernelILi4ESt5arrayIPcLm2EEJifEEEvT0_S2_DpT1_.cold",
        b"_ZZN3app3runIfEEDTplfp_Li1EET_ENKUlS2_E_clES2_",
    ]


def _profiles():
    [profile] = profiles.data_parallel(lambda rank, step: 1000, 2, lambda rank, step: 500, ranks=1)
    profile.range("nccl:send 0->1", 0, 9, **{"Input Dims": [[2, 3]], "Input type": ["float"]})
    profile.range("autograd::engine::evaluate_function: A", 5, 9, "cpu_op", tid=7)
    profile.call("cudaMemcpyAsync", 9, 9).ran("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 20, 9)
    texts = [json.dumps(json.loads(profile.text(old))).encode() for old in (False, True)]
    with tempfile.TemporaryDirectory() as directory:
        database = sqlite3.connect(profiles.nsys_export(Path(directory, "a.sqlite"), steps=1))
        database.executescript("PRAGMA page_size = 512; VACUUM")
        database.close()
        return [*texts, gzip.compress(texts[0]), Path(directory, "a.sqlite").read_bytes()]


@dataclasses.dataclass
class Target:
    seeds: Callable[[], list]
    sources: str  # patterns under user/
    libraries: str = ""


INTERPRETER_READERS = (
    "target/python_* target/unicode.* target/binary* target/offload.* target/demangle.* "
    "target/secrets.*"
)
TARGETS = {
    "reader": Target(_traces, "trace/* job/* analysis/**/*.[ch]", "zstd m"),
    "import": Target(
        _profiles, "import/* trace/* job/* analysis/diagnosis/**/*.[ch]", "zstd m z yajl sqlite3"
    ),
    "elf": Target(
        lambda: [small_library().read_bytes()],
        "target/* trace/event.* trace/schema.* sources/nccl/layout.* sources/verbs/provider.*",
        "dw elf capstone iberty",
    ),
    "proc": Target(
        _proc_files,
        "target/identity.* target/secrets.* target/maps.* target/memory.* target/procfs.* "
        "target/offload.* trace/event.* trace/schema.*",
    ),
    "python": Target(
        _interpreters,
        INTERPRETER_READERS,
        "iberty",
    ),
    "exception": Target(_exceptions, INTERPRETER_READERS, "iberty"),
    "demangle": Target(_names, "target/demangle.*", "iberty"),
}


def fuzzer(name, optimise=False):
    """Without optimisation it builds several times faster, which a short run cannot make up for."""
    provision.apt("clang", "libclang-rt-dev", "libibverbs-dev")
    target = TARGETS[name]
    patterns = ["base/*", *target.sources.split()]
    files = [ROOT / f"tests/fuzz/fuzz_{name}.c"]
    files += sorted(path for pattern in patterns for path in (ROOT / "user").glob(pattern))
    command = ["clang", "-g", f"-O{optimise:d}", "-D_GNU_SOURCE", f"-I{ROOT}/user", f"-I{ROOT}/bpf"]
    command += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    command += [path for path in files if path.suffix == ".c"]
    command += ['-DSIDELIGHT_VERSION="fuzzed"', "-ffunction-sections", "-Wl,--gc-sections"]
    command += [f"-l{library}" for library in target.libraries.split()]
    headers = sorted(
        [*ROOT.glob("user/**/*.h"), *ROOT.glob("tests/fuzz/*.h"), *ROOT.glob("bpf/**/*.h")]
    )
    recipe = (command, [path.read_bytes() for path in files + headers])

    def fill(directory):
        run([*command, "-o", directory / name], timeout=900)

    return cached(f"built/fuzz-{name}", recipe, fill) / name


def command(name, directory, *options, optimise=False):
    """Seeds DIRECTORY/corpus. The command leaves an input that fails in DIRECTORY itself."""
    corpus = directory / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    found = [path.read_bytes() for path in sorted(FOUND.glob(f"{name}/*"))]
    for number, seed in enumerate(TARGETS[name].seeds() + found):
        (corpus / f"seed{number}").write_bytes(seed)
    return [fuzzer(name, optimise), corpus, f"-artifact_prefix={directory}/", *LIMITS, *options]


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/fuzz",
        description="Fuzzes what reads untrusted input, under ASan and UBSan. Corpora, logs and "
        "failing inputs stay in build/fuzz; once mended, keep one in tests/fuzz/found/TARGET.",
    )
    parser.add_argument("-s", "--seconds", type=int, default=60, help="for each target; default 60")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    options = parser.parse_args()
    for name in set(options.targets) - set(TARGETS):
        parser.error(f"no target {name!r}; there are {', '.join(TARGETS)}")
    failures = 0
    for name in options.targets or TARGETS:
        directory = ROOT / "build/fuzz" / name
        line = command(name, directory, f"-max_total_time={options.seconds}", optimise=True)
        with (directory / "log").open("w") as log:
            failed = subprocess.run(line, stderr=log).returncode != 0
        ending = (directory / "log").read_text(errors="replace").splitlines()[-1]
        print(f"{name}: {f'FAILED, see {directory}/log' if failed else ending}", flush=True)
        failures += failed
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
