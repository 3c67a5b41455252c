"""The style stage's check of includes refuses each kind of wrong one, in a copy of the tree."""

import shutil
import sys

import pytest

from support import ROOT, run


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("kernel/rings.c", '#include "capture/options.h"', "kernel/ may not use capture/"),
        ("trace/reader.c", '#include "records.h"', "trace/ may not use bpf/"),
        ("sources/nccl/nccl.c", '#include "capture/state.h"', "is private to capture/"),
        ("capture/deaths.c", '#include "capture/state.h"', "a module may not include"),
        ("capture/coverage.c", '#include "capture/stream.h"', "include each other"),
        ("capture/budget.c", "int source = SOURCE_VERBS;", "no source by name"),
        ("probes/plan.c", '#include "../capture/state.h"', "as a path from user/"),
        ("novel/novel.c", "", "novel/ is not among the ARROWS"),
    ],
)
def test_a_wrong_include_is_named(tmp_path, file, line, complaint):
    for folder in ("user", "bpf"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = tmp_path / "user" / file
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as text:
        print(line, file=text)
    done = run([sys.executable, ROOT / "scripts/lib/includes.py", tmp_path], status=1)
    (problem,) = [line for line in done.stderr.splitlines() if file[:-2] in line]
    assert complaint in problem
