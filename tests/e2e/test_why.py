"""`sidelight why` on one machine, and how the nodes of a job are named."""

import json
import os
import select
import shutil
import signal
import sys
import uuid

import pytest

from support import Job, Trace, injection, provision, run, sandbox, sidelight, wait_until
from support.monitor import Node, all_do
from support.paths import SIDELIGHT

VICTIM = 1
ENDLESS = 10**7
# A loaded machine is slow to attach and to step, and none of these tests is about that.
PATIENT = ["-d", "150"]


def faulty_job(directory, fault):
    command = injection.stand_in_job(directory, fault, VICTIM, strength=20)
    command[2] = ENDLESS
    return command


def findings_of(done):
    return [(f["rule"], f["cause"], f["rank"]) for f in json.loads(done.stdout)["findings"]]


def test_with_no_argument_it_finds_the_job_answers_and_keeps_the_trace(tmp_path):
    with Node(tmp_path) as node:
        node.start(["sleep", "infinity"])
        job = node.start(injection.stand_in_job(tmp_path, "dead_storage", VICTIM))
        job.expect("stuck", count=3)
        why = [*node.namespace.enter, "env", "-C", tmp_path, SIDELIGHT, "why", *PATIENT]
        done = run([*why, "--html", "page.html"])
    assert done.stdout.startswith("warning: hang: rank 1 has been stuck since before the capture")
    assert "give a longer --hang-after" in done.stdout
    assert "found faulty_job (pid " in done.stderr and "3 ranks" in done.stderr
    assert "without being sure" not in done.stderr
    assert "dead_storage" in (tmp_path / "page.html").read_text()
    trace = Trace(tmp_path / "sidelight1.sltrace")
    assert trace.info["complete"]
    assert {process["comm"] for process in trace.info["processes"]} == {"faulty_job"}
    assert injection.verdict(injection.problems(trace.path)) == ("hang", "rank_stuck", VICTIM)


def test_a_straggler_is_named_from_the_light_trace_alone(out):
    with Job(faulty_job(out.parent, "slow")) as job:
        done = sidelight("why", "--json", "--pid", job.pid, "-o", out, *PATIENT)
    assert VICTIM in [rank for rule, _, rank in findings_of(done) if rule == "straggler"]
    assert "without being sure" not in done.stderr
    assert Trace(out).calls("ncclAllReduce") and not Trace(out).calls("cudaLaunchKernel")


def test_it_looks_closer_to_name_the_call_site_that_synchronises(out):
    with Job(faulty_job(out.parent, "read_each_loss")) as job:
        done = sidelight("why", "--json", "--pid", job.pid, "-o", out, *PATIENT)
    [finding] = [f for f in json.loads(done.stdout)["findings"] if f["rule"] == "sync_heavy"]
    assert "read_each_loss (faulty_job)" in [s["where"] for s in finding["evidence"]["call_sites"]]
    assert "tracing every call for a few steps" in done.stderr
    assert (
        Trace(out).calls("ncclAllReduce")[0]["ts"] < Trace(out).calls("cudaLaunchKernel")[0]["ts"]
    )


def test_with_no_job_it_says_so_and_leaves_no_file(tmp_path):
    with Node(tmp_path) as node:
        node.start(["sleep", "infinity"])
        done = run([*node.namespace.enter, "env", "-C", tmp_path, SIDELIGHT, "why"], status=1)
    assert "no training or serving job is running on this machine" in done.stderr
    assert done.stdout == "" and not list(tmp_path.iterdir())


def test_when_time_runs_out_it_says_that_it_is_not_sure(out):
    with Job(["cat"]) as job:
        done = sidelight("why", "--json", "--pid", job.pid, "-o", out, "-d", "300 ms")
    assert json.loads(done.stdout)["verdict"] == "cannot_judge"
    assert "stopped after 300.0 ms without being sure" in done.stderr


def test_ctrl_c_ends_the_watch_with_a_report_and_a_whole_trace(out):
    with Job(["cat"]) as job:
        command = [SIDELIGHT, "why", "--pid", job.pid, "-o", out, "-d", "1h"]
        with sandbox.Terminal(command) as terminal:
            terminal.expect("watching: ")
            terminal.type("\x03")
            assert terminal.wait() == 0
            assert "cannot judge" in terminal.screen
    assert Trace(out).info["complete"]


def test_a_monitors_history_is_used_for_this_job_and_no_other(tmp_path, out):
    with Node(tmp_path) as node:
        monitor = node.monitor()
        [other], [rank] = node.job(monitor), node.job(monitor)
        all_do([other, rank], "copies 7")

        def is_on_disk():
            return len(Trace(monitor.directory).calls("cudaMemcpyAsync")) == 14

        wait_until(is_on_disk, "the copies in the monitor's files")
        why = [SIDELIGHT, "why", "--pid", rank.node_pid, "-d", "0.1", "-o", out]
        assert "found a monitor's history" in run([*node.namespace.enter, *why]).stderr
        copies = Trace(out).calls("cudaMemcpyAsync")
        assert [(c["pid"], c["args"]["bytes"]) for c in copies] == [
            (rank.node_pid, size) for size in range(1, 8)
        ]
        assert other.node_pid not in {process["pid"] for process in Trace(out).info["processes"]}
        assert Trace(out).info["complete"]


def test_a_hang_is_dated_from_when_the_monitor_saw_it_begin(tmp_path, out):
    with Node(tmp_path) as node:
        monitor = node.monitor("--hang-after", 1)
        ranks = node.job(monitor, size=2)
        all_do(ranks, "steps 8")
        ranks[0].send("steps 1\n")
        monitor.incidents()
        why = [SIDELIGHT, "why", "--json", "--hang-after", 0.5, "-o", out, *PATIENT]
        report = json.loads(run([*node.namespace.enter, *why]).stdout)
    [hang] = [finding for finding in report["findings"] if finding["rule"] == "hang"]
    assert hang["rank"] == 1 and "began_before_capture" not in hang["evidence"]


def test_a_job_that_has_just_died_is_explained_from_the_monitors_history(tmp_path, out):
    with Node(tmp_path) as node:
        monitor = node.monitor()
        [rank] = node.job(monitor)
        rank.do("steps 8")
        rank.send("crash\n")
        monitor.incidents()
        done = run([*node.namespace.enter, SIDELIGHT, "why", "--json", "-o", out])
    assert findings_of(done)[0] == ("crash", "fault", 0)
    assert "no job is running now" in done.stderr


def test_a_node_that_answers_but_has_lost_its_ranks_is_the_finding(tmp_path, out):
    with Node(tmp_path) as busy, Node(tmp_path) as empty:
        name = uuid.uuid4().hex[:12]
        ranks = [node.rank(name, rank, 2) for rank, node in enumerate([busy, empty])]
        all_do(ranks, "steps 2")
        ranks[1].signal(signal.SIGKILL)
        ranks[1].wait(None)
        ranks[0].send("steps 1\n")
        hosts = [str(node.namespace.pid) for node in (busy, empty)]
        via = "nsenter --mount=/proc/{}/ns/mnt --pid=/proc/{}/ns/pid_for_children"
        nodes = ["--hosts", ",".join(hosts), "--via", via]
        done = sidelight("why", "--json", *nodes, "-o", out, *PATIENT)
    assert findings_of(done) == [("hang", "rank_gone", None)]
    assert json.loads(done.stdout)["findings"][0]["host"] == hosts[1]


def test_without_privileges_it_answers_from_proc(public_dir):
    binary = shutil.copy(SIDELIGHT, public_dir)
    user = [*sandbox.as_user(), "env", "-C", public_dir]
    with Node(public_dir) as node:
        variables = {"RANK": 0, "WORLD_SIZE": 1}
        job = node.start([*user, "sh", "-c", "echo ready; exec sleep infinity"], env=variables)
        job.expect("ready")
        done = run([*node.namespace.enter, *user, binary, "why"])
    assert "sleep (pid " in done.stdout and "1 rank" in done.stdout and "sudo" in done.stdout
    assert not list(public_dir.glob("*.sltrace"))


def test_the_agent_ends_with_its_input_and_is_not_listed():
    assert sidelight("agent", input="no message\n").stdout.startswith("\036SLH")
    assert "agent" not in sidelight("--help").stdout


def test_an_agent_ends_when_its_coordinator_is_killed(out):
    with Job(["cat"]) as job, Job([SIDELIGHT, "why", "--pid", job.pid, "-o", out]) as why:
        why.expect("watching", stream="stderr")
        wait_until(lambda: Trace(out).info["processes"], "the job in the trace")
        with open(f"/proc/{why.pid}/task/{why.pid}/children") as children:
            agent = os.pidfd_open(int(children.read()))
        why.signal(signal.SIGKILL)
        wait_until(lambda: select.select([agent], [], [], 0)[0], "the agent's end")
        os.close(agent)
    assert Trace(out).process(job.pid)["comm"] == "cat"


@pytest.fixture
def called(tmp_path):
    """Runs `why` with a way to the nodes that only notes each name. Returns those, and the run."""

    def call(*arguments, status=1):
        log = tmp_path / "called"
        log.write_text("")
        via = f"""sh -c 'echo "$1" >>"$0"; echo "no way to $1" >&2' {log}"""
        done = sidelight("why", "--via", via, *arguments, status=status, cwd=tmp_path)
        assert not list(tmp_path.glob("*.sltrace*"))
        return sorted(log.read_text().split()), done

    return call


@pytest.mark.parametrize(
    ("words", "hosts"),
    [
        (["a,b"], "a b"),
        (["a,", "b"], "a b"),
        (["a\nb\n"], "a b"),
        (["a:8,b:8,a:8"], "a b"),
        (["n[08-11]"], "n08 n09 n10 n11"),
        (["n[9-10,15],login"], "login n10 n15 n9"),
        (["r[1-2]n[1,3].ib"], "r1n1.ib r1n3.ib r2n1.ib r2n3.ib"),
        (["me@a,10.0.0.1,fd00::1,pod/w-0"], "10.0.0.1 fd00::1 me@a pod/w-0"),
    ],
)
def test_lists_of_hosts(called, words, hosts):
    names, done = called("--hosts", *words)
    assert names == hosts.split()
    assert f"{names[0]} cannot be reached: no way to {names[0]}." in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "n1 slots=8\nn2 slots=8\n",
        "\ufeffn1 slots=8\r\nn2 slots=8",
        "# the job\n\n  n1\tslots = 8 max_slots=8  # fast\n#n3 slots=8\nn2\u00a0slots=8\n",
        "n1:8\rn2:8\r",
        "n1\nn1\nn2\nn2\n",
        "n[1-2] slots=8\n",
        "n1, n2\n",
        "n1 8\nn2 8\n",
    ],
)
def test_hostfiles_as_people_write_them(called, tmp_path, text):
    (tmp_path / "hosts").write_bytes(text.encode())
    assert called("--hostfile", "hosts")[0] == ["n1", "n2"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"n1\n-oProxyCommand=x\n", "hosts, line 2: '-oProxyCommand=x' is not a host name"),
        (b"n1\r\n\r\nn2 n3\r\n", "hosts, line 3: 'n3' follows the host"),
        (b"# none\n", "names no host"),
        ("n1\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_hostfile_is_refused_before_any_node_is_called(called, tmp_path, content, complaint):
    (tmp_path / "hosts").write_bytes(content)
    names, done = called("--hostfile", "hosts")
    assert names == [] and complaint in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--hosts=a,-v"], "begins with '-'"),
        (["--hosts", "a;date"], "is not a host name"),
        (["--hosts", "$(date)"], "is not a host name"),
        (["--hosts", "n[3-1]"], "rising ranges"),
        (["--hosts", "n[1-3"], "rising ranges"),
        (["--hosts", "n[1-999][1-999]"], "more than 65,536 hosts"),
        (["--hosts", ","], "--hosts needs names"),
        (["--hosts", "a", "--pid", "1"], "give only one of"),
        (["--hosts", "a", "--via", "ssh 'x"], "a quote is not closed"),
        (["--slurm", "train"], "takes a job's id"),
        ([], "--via needs the nodes"),
    ],
)
def test_wrong_names_of_nodes_are_refused(called, arguments, complaint):
    names, done = called(*arguments, status=2)
    assert names == [] and complaint in done.stderr


def test_record_launches_no_command_on_other_nodes():
    done = sidelight("record", "--via", "false", "--hosts", "a", "--", sys.executable, status=2)
    assert "launches no command" in done.stderr


@pytest.mark.static
def test_the_static_binary_is_sent_to_a_node_that_has_no_libraries(tmp_path, out):
    """The node has BusyBox and nothing else."""
    root = tmp_path / "root"
    for name in ("bin", "tmp", "proc", "sys", "dev"):
        (root / name).mkdir(parents=True)
    shutil.copy(provision.unpacked("busybox", "busybox-static") / "bin/busybox", root / "bin")
    with Node(tmp_path) as node:
        for name in ("proc", "sys", "dev"):
            node.namespace.mount("--rbind", f"/{name}", root / name)
        run(["chroot", root, "/bin/busybox", "--install", "/bin"])
        node.start(injection.stand_in_job(tmp_path, "dead_storage", VICTIM)).expect(
            "stuck", count=3
        )
        via = f"env -u TMPDIR NODE={{}} {shutil.which('chroot')} {root}"
        why = [SIDELIGHT, "why", "--json", "--hosts", "bare", "--via", via, "-o", out, *PATIENT]
        done = run([*node.namespace.enter, *why])
    assert findings_of(done)[0] == ("hang", "rank_stuck", VICTIM)
    assert not list((root / "tmp").iterdir())
