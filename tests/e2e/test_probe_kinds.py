"""Session uprobes, and the pairs of links that stand in for them."""

import json

import pytest

from support import record, sidelight
from support.scripted import command, copies, sizes


@pytest.mark.parametrize("disabled", ["", "session"])
def test_both_kinds_of_link_time_every_call(out, disabled):
    trace = record(out, command("copies=200"), env={"SIDELIGHT_DISABLE": disabled})
    assert sizes(trace) == copies(200)
    nested = trace.calls(nested=True)
    assert len(nested) == 200 and all(call["dur"] > 0 and call["ret"] == 0 for call in nested)


@pytest.mark.parametrize("disabled", ["", "session"])
def test_brief_nested_calls_keep_their_arguments_and_lose_their_ends(out, disabled):
    environment = {"SIDELIGHT_DISABLE": disabled}
    brief = json.loads(sidelight("check", "--json", env=environment).stdout)["session_uprobes"]
    trace = record(out, command("launches=50"), "--brief-nested", env=environment)
    inner, outer = trace.calls("cuLaunchKernel"), trace.calls("cudaLaunchKernel")
    assert [call["args"]["kernel"] for call in inner + outer] == ["scale(float*, int)"] * 100
    assert [call.get("end_unknown", False) for call in inner] == [brief] * 50
    assert all(call["ret"] == 0 and call["dur"] > 0 for call in outer)
