"""The exception that ends a process, against `traceback`, in real CPython."""

import json

import pytest

from support import Job, attach, browser, sidelight
from support.injection import problems
from support.interpreters import DEBIAN, OUTLYING, SHARED, STATIC, STRIPPED, interpreters
from support.paths import WORKLOADS
from support.stacks import python_frames

CAUSE = "[Errno 2] No such file or directory: '/no/such/\N{SNOWMAN}.yaml'"


def ended(out, python, ending, *options, **env):
    """Returns the trace's exceptions, and what the job printed last."""
    path, home = python
    with Job([path, WORKLOADS / "raising.py", ending], env={**home, **env}) as job:
        job.expect("ready")
        with attach(out, job, *options) as capture:
            wait_for_probes(capture)
            job.resume()
            job.wait(None)
            trace = capture.finish()
    return trace.events("process", "exception"), job.stdout.splitlines()[-1]


def wait_for_probes(capture):
    capture.wait_for(lambda trace: trace.events("process", "library"), "the interpreter")


def told(exceptions):
    return [(e["args"]["role"], e["args"]["type"], e["args"].get("message")) for e in exceptions]


@interpreters(DEBIAN, *STATIC, *SHARED, *OUTLYING, STRIPPED)
def test_an_uncaught_exception_matches_traceback_and_has_its_cause(out, python):
    exceptions, printed = ended(out, python, "uncaught")
    assert told(exceptions) == [
        ("uncaught", "ValueError", "no config"),
        ("cause", "FileNotFoundError", CAUSE),
    ]
    assert python_frames(exceptions[0]["stack"]) == json.loads(printed)
    [found] = problems(out)
    assert (found["cause"], found["where"].split()[0]) == ("exception", "read_config")
    assert "ValueError: no config" in found["summary"] and CAUSE in found["summary"]


@pytest.mark.parametrize(
    ("ending", "role"),
    [("thread", "in_thread"), ("handled", "handled"), ("caught", "caught"), ("survived", None)],
)
def test_an_exception_is_stored_only_if_it_ends_something(out, python, ending, role):
    exceptions, _ = ended(out, python, ending)
    assert told(exceptions)[:1] == ([(role, "ValueError", "no config")] if role else [])


def test_the_text_of_a_terminate_is_kept(out, python):
    exceptions, _ = ended(out, python, "terminate")
    assert told(exceptions) == [("terminate", "std::out_of_range", "shard 9 of 8")]


def test_a_message_is_masked_and_cut_at_1_kib(out, python):
    secrets = "https://me:hunter2@hub/x?token=hunter2 {'api_key': 'hunter2'} --password hunter2"
    exceptions, _ = ended(out, python, "uncaught", MESSAGE=f"{secrets} {'é' * 9000}")
    message = exceptions[0]["args"]["message"]
    assert message.startswith("https://me:***@hub/x?token=*** {'api_key': '***'} --password *** é")
    assert message.endswith("é...") and 1020 <= len(message.encode()) <= 1024


@pytest.mark.core
@pytest.mark.smoke
def test_messages_can_be_left_out(out, python):
    exceptions, _ = ended(out, python, "uncaught", "--no-messages")
    assert told(exceptions) == [
        ("uncaught", "ValueError", None),
        ("cause", "FileNotFoundError", None),
    ]
    assert "ValueError, in load" in problems(out)[0]["summary"]


@pytest.mark.full
def test_a_message_stays_text(out, python):
    markup = '</script><img src=x onerror="document.title=1">'
    ended(out, python, "uncaught", MESSAGE=f"\x1b[2J{markup}\nerror: forged")
    page = out.with_name("report.html")
    text = sidelight("report", "--html", page, out).stdout
    assert "\\x1b[2J" in text and "\x1b" not in text and "\nerror: forged" not in text
    seen = browser.evaluate(page, 'return [all("img").length, document.body.textContent];')
    assert seen[0] == 0 and markup in seen[1]


def test_garbage_in_an_exception_gives_a_shorter_finding(out, python):
    exceptions, _ = ended(out, python, "corrupt")
    assert [each["args"]["type"] for each in exceptions] == ["ValueError"]
    assert "ValueError, in corrupt" in problems(out)[0]["summary"]


def test_a_storm_of_exceptions_pauses_their_probe_but_not_that_of_the_last(out, python):
    enough = out.with_name("enough")
    with Job([python[0], WORKLOADS / "raising.py", "storm", enough]) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            job.resume()
            capture.wait_for(lambda trace: trace.events("counter", "budget"), "a pause")
            enough.touch()
            job.wait(1)
            trace = capture.finish()
    assert trace.events("counter", "budget")[0]["args"]["source"] == "exception"
    assert told(trace.events("process", "exception"))[0] == ("uncaught", "ValueError", "no config")
