"""Builds and seeds the fuzzer in tests/fuzz. For a long run:

cd tests && python3 -m support.fuzzing /tmp/corpus -max_total_time=600
"""

import os
import sys
from pathlib import Path

from . import provision, reference_reader
from .cache import cached
from .paths import ROOT
from .process import run

SOURCES = ["user/base/*", "user/trace/*", "user/analysis/**/*.[ch]"]
GOLDEN = ROOT / "tests/golden/v1.sltrace"


def fuzzer():
    provision.apt("clang", "libclang-rt-dev")
    files = [ROOT / "tests/fuzz/fuzz_reader.c"]
    files += sorted(path for pattern in SOURCES for path in ROOT.glob(pattern))
    # Without optimisation it builds several times faster, which a short run cannot make up for.
    command = ["clang", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/user"]
    command += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    command += [path for path in files if path.suffix == ".c"]
    command += ["-lzstd", "-lm"]
    recipe = (command, [path.read_bytes() for path in files])
    return cached("built/fuzzer", recipe, lambda out: run([*command, "-o", out / "f"])) / "f"


def seed(corpus):
    """The golden trace as it is, and each of its chunks as bare contents."""
    corpus.mkdir(exist_ok=True)
    (corpus / "golden").write_bytes(GOLDEN.read_bytes())
    chunks = {}
    for header, content in reference_reader.blocks(GOLDEN.read_bytes()):
        chunks.setdefault(header.chunk_number, []).append(content)
    for number, contents in chunks.items():
        (corpus / f"chunk{number}").write_bytes(b"|BLOCK|".join(contents))
    return corpus


if __name__ == "__main__":
    program = fuzzer()
    os.execv(program, [program, seed(Path(sys.argv[1])), *sys.argv[2:]])
