"""A launched command runs as it would have without Sidelight."""

import os
import re
import shlex
import shutil
import signal
import sys

import pytest

from support import SIDELIGHT, Capture, Trace, build, record, run, sandbox
from support.scripted import command, copies, sizes

USER = 54321
GROUP = 54322


def test_input_output_and_status_pass_through(out):
    script = "tr a-z A-Z; echo problem >&2; exit 42"
    trace = record(out, ["sh", "-c", script], input="hello\n", status=42)
    assert trace.stdout == "HELLO\n"
    assert "problem\n" in trace.stderr


def test_death_by_a_signal_gives_128_plus_its_number(out):
    record(out, ["sh", "-c", "kill -USR1 $$"], status=128 + signal.SIGUSR1)


def test_the_command_inherits_nothing_from_the_tracer(out):
    script = "env; ls /proc/self/fd; cat /proc/self/limits; umask; pwd; nice"
    for probe in (
        ["sh", "-c", script],
        ["grep", "-E", "^(Sig[BIC]|Cpus_|Tracer|NoNew)", "/proc/self/status"],
    ):
        out.unlink(missing_ok=True)
        assert record(out, probe).stdout == run(probe).stdout


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1], ids=lambda n: n.name
)
def test_a_signal_to_the_tracer_reaches_the_command_once(out, number):
    with Capture(out, "--", build.program("system.c"), "count-signals") as capture:
        (pid,) = capture.pids("ready")
        capture.signal(number)
        capture.expect("signal")
        os.kill(pid, signal.SIGUSR2)
        trace = capture.finish(status=7)
    assert re.findall(r"signal (\d+)", trace.stdout) == [str(int(number))]
    assert trace.process(pid)["exit_code"] == 7


def test_ctrl_c_on_a_terminal_reaches_the_command_once(out):
    program = [build.program("system.c"), "count-signals"]
    with sandbox.Terminal([SIDELIGHT, "record", "-o", out, "--", *program]) as terminal:
        terminal.expect("ready ")
        terminal.type("\x03")
        terminal.expect("signal 2")
        os.kill(int(re.search(r"ready (\d+)", terminal.screen)[1]), signal.SIGUSR2)
        assert terminal.wait() == 7
        assert terminal.screen.count("signal 2") == 1
    assert Trace(out).info["complete"]


def test_the_command_keeps_the_terminal(out):
    script = (
        'test -t 0 -a -t 1 -a -t 2 && echo asking && read -r line </dev/tty && echo "got $line"'
    )
    with sandbox.Terminal([SIDELIGHT, "record", "-o", out, "--", "sh", "-c", script]) as terminal:
        terminal.expect("asking")
        terminal.type("an answer\n")
        terminal.expect("got an answer")
        assert terminal.wait() == 0


def test_a_duration_stops_the_capture_and_then_waits_for_the_command(out):
    with Capture(out, "-d", "0.2", "--", *command("pause=ready", "exit=3")) as capture:
        capture.wait_for(lambda trace: trace.info["complete"], "its end")
        capture.resume()
        capture.finish(status=3)


def test_descendants_that_outlive_the_command_are_not_waited_for(out):
    with Capture(out, "--", "sh", "-c", "sleep 1000 & echo left $!") as capture:
        (sleeper,) = capture.pids("left")
        assert capture.finish().info["complete"]
        sandbox.wait_for_state(sleeper, "S")


def test_a_command_that_cannot_run_fails_as_in_a_shell(out, tmp_path):
    missing = record(out, ["no-such-command"], status=127)
    assert "no-such-command" in missing.stderr and not out.exists()
    (tmp_path / "data").touch()
    assert "ermission" in record(out, [tmp_path / "data"], status=126).stderr


def test_run_as_chooses_the_user(public_dir):
    trace = record(public_dir / "t.sltrace", ["id", "-un"], "--run-as", "nobody")
    assert trace.stdout == "nobody\n"


class Workstation:
    """A user who has sudo and an active venv. The account exists only in a private /etc."""

    def __init__(self, namespace, home):
        self.namespace, self.home = namespace, home
        for name, line in {
            "passwd": f"researcher:*:{USER}:{USER}::{home}:/bin/sh\n",
            "group": f"researcher:*:{USER}:\ngpu:*:{GROUP}:researcher\n",
            "sudoers": "researcher ALL=(ALL:ALL) NOPASSWD: ALL\n",
        }.items():
            copy = shutil.copy(f"/etc/{name}", home)
            with open(copy, "a") as file:
                file.write(line)
            namespace.mount("--bind", copy, f"/etc/{name}")
        self.sidelight = shutil.copy(SIDELIGHT, home)
        self.shell(f"{sys.executable} -m venv --copies --without-pip venv", activate=False)
        launcher = home / "venv/bin/launcher"
        launcher.write_text(
            f"#!{home}/venv/bin/python\nimport os, subprocess, sys\n"
            "print(os.getuid(), os.geteuid(), os.getgid(), sorted(os.getgroups()))\n"
            "print(sys.prefix, os.environ['HOME'], os.environ['USER'], os.environ.get('SETTING'))\n"
            "sys.exit(subprocess.call(sys.argv[1:]))\n"
        )
        launcher.chmod(0o755)

    def shell(self, line, activate=True, **options):
        login = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--init-groups", "--reset-env"]
        setup = ". venv/bin/activate && export SETTING=kept" if activate else ":"
        script = f"cd {self.home} && {setup} && {line}"
        return run([*self.namespace.enter, *login, "sh", "-c", script], **options)


@pytest.fixture
def workstation(public_dir):
    with sandbox.Namespace() as namespace:
        yield Workstation(namespace, public_dir)


def test_under_sudo_the_command_and_the_trace_belong_to_the_user(workstation):
    job = f"launcher {shlex.join(map(str, command('copies=20', 'exit=5')))}"
    sudo = f'sudo -E env PATH="$PATH" {workstation.sidelight} record -o job.sltrace -- {job}'
    assert workstation.shell(sudo, status=5).stdout == workstation.shell(job, status=5).stdout
    trace = Trace(workstation.home / "job.sltrace")
    assert sizes(trace) == copies(20)
    status = trace.path.stat()
    assert (status.st_uid, status.st_mode & 0o777) == (USER, 0o600)
    workstation.shell(f"{workstation.sidelight} stats job.sltrace")


@pytest.mark.parametrize(
    "reader", ["export -t sqlite -o", "export -t csv -o", "report --html", "stats -o"]
)
def test_what_a_reader_writes_under_sudo_belongs_to_the_user(workstation, reader):
    record(workstation.home / "job.sltrace", command("copies=20"))
    workstation.shell(f"sudo {workstation.sidelight} {reader} written job.sltrace")
    assert {path.stat().st_uid for path in workstation.home.glob("written*")} == {USER}


def test_a_command_hidden_by_sudos_path_is_met_with_the_spelling_that_works(workstation):
    plain = f"sudo {workstation.sidelight} record -o job.sltrace -- launcher true"
    message = workstation.shell(plain, status=127).stderr
    advice = re.search(r"(sudo .*PATH.*?) \S*sidelight record", message)
    assert advice, message
    advised = workstation.shell(plain.replace("sudo", advice[1], 1))
    assert advised.stdout == workstation.shell("launcher true").stdout


def test_run_as_overrides_sudos_user(workstation):
    line = f"sudo {workstation.sidelight} record -o job.sltrace --run-as root -- id -u"
    assert workstation.shell(line).stdout == "0\n"


def test_closed_standard_descriptors_stay_closed_and_the_trace_stays_whole(out):
    job = ["sh", "-c", "test ! -e /proc/$$/fd/0 -a ! -e /proc/$$/fd/2"]
    run(["sh", "-c", 'exec "$@" <&- 2>&-', "sh", SIDELIGHT, "record", "-o", out, "--", *job])
    assert Trace(out).info["complete"]
