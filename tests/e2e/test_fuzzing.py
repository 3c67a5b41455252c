"""Short runs of the fuzzers, which begin with every input that ever made one fail."""

import re

import pytest

from support import fuzzing, run

# The least number of edges that shows a target's seeds to get past the first checks.
EDGES = {
    "reader": 1000,
    "elf": 500,
    "proc": 150,
    "python": 100,
    "exception": 150,
    "demangle": 30,
    "import": 1000,
}


@pytest.mark.full
@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_the_fuzzer_finds_nothing_in_a_short_run(tmp_path, target):
    runs = 1000 if target == "elf" else 8000
    done = run(fuzzing.command(target, tmp_path, f"-runs={runs}", "-seed=1"))
    coverage = [int(edges) for edges in re.findall(r"cov: (\d+)", done.stderr)]
    assert coverage[-1] > coverage[0] > EDGES[target]
