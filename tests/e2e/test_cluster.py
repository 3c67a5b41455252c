"""`why`, `stacks` and `record` over real OpenSSH and Slurm, on a real two-host torchrun job."""

import json
import shutil
import signal

import pytest

from support import Trace, injection, wait_until
from support.hosts import Cluster, Training, as_user
from support.paths import ROOT
from support.synthetic import S

pytestmark = pytest.mark.full

LAST = Training.RANKS - 1
PLACES = {("n1", 0), ("n1", 1), ("n2", 2), ("n2", 3)}


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as started:
        yield started


@pytest.fixture
def out(cluster, request):
    return cluster.work / f"{request.node.name}.sltrace"


def why(cluster, out, *arguments, **options):
    """The report, and what became of each node."""
    done = cluster.ask("why", "--json", "-o", out, "-d", 150, *arguments, **options)
    assert "without being sure" not in done.stderr, done.stdout
    report = json.loads(done.stdout)
    return report, {node["name"]: node for node in report["nodes"]}


def places_in(path):
    processes = Trace(path).info["processes"]
    return {(each["host"], each["rank"]) for each in processes if each["rank"] is not None}


def wait_for_ranks_in_parts(cluster):
    [parts] = cluster.work.glob("*.parts-*")
    wait_until(lambda: any(parts.iterdir()) and places_in(parts) == PLACES, "the nodes' first data")
    return parts


def wait_until_clean(cluster):
    for host in (cluster.head, *cluster.nodes.values()):
        host.wait_until_clean()
    assert not list(cluster.work.glob("*.parts-*"))


def test_with_no_job_each_node_is_named_with_its_reason(cluster, out):
    said = cluster.ask(
        "why", "--hosts", "n3,stranger@n1,guest@n2,nowhere", "-o", out, status=1
    ).stderr
    assert "n3 has no training or serving job." in said
    assert "stranger@n1 refused: stranger@n1: Permission denied (publickey" in said
    assert "guest@n2 refused: cannot load BPF programs" in said
    assert "nowhere cannot be reached: ssh: Could not resolve hostname nowhere" in said
    assert not out.exists()
    wait_until_clean(cluster)


def test_a_node_that_has_this_release_is_sent_no_binary(cluster):
    """With no place for a copy, only the node's own Sidelight can answer."""
    no_room = "for at in /run/tmp /dev/shm /var/tmp ~; do mount -t tmpfs -o noexec x $at; done"
    (cluster.work / "bare").write_text(f'{no_room}; PATH=$PATH:$1; exec "$2"\n')

    def answer(directory):
        via = f"ssh {{}} unshare --mount sh {cluster.work}/bare {directory}"
        return cluster.ask("stacks", "--hosts", "n3", "--via", via, status=1).stderr

    assert "has no directory in which a copy could run" in answer("/nowhere")
    assert "n3 has no training or serving job" in answer(cluster.directory)


class TestOverSsh:
    """In order: the last of these ends the job."""

    @pytest.fixture(scope="class")
    def training(self, cluster):
        with Training(cluster) as job:
            job.start()
            yield job

    def test_a_straggler_is_named_on_a_host_whose_clock_is_wrong(self, cluster, training, out):
        (cluster.work / "hostfile").write_text("n1 slots=2\r\nn2 slots=2 # late\r\nn3 slots=2\r\n")
        with training.trouble("late"):
            report, nodes = why(cluster, out, "--hostfile", "hostfile")
        [finding] = [each for each in report["findings"] if each["rule"] == "straggler"]
        assert (finding["rank"], finding["host"], finding["cause"]) == (LAST, "n2", "sleep")
        assert finding["where"].startswith("fetch_again")
        assert [node["state"] for node in nodes.values()] == ["traced", "traced", "no_job"]
        for name, skew in {"n1": 0, "n2": Cluster.SKEW * S}.items():
            error = abs(nodes[name]["clock_offset_ns"] - skew)
            assert error <= nodes[name]["clock_uncertainty_ns"] + S // 1000

        # Each collective ends on both hosts within one step, if their times have been aligned.
        reductions = [Trace(out).events("range", "all_reduce", rank=rank) for rank in (0, LAST)]
        assert max(each[0]["ts"] for each in reductions) < min(
            each[-1]["ts"] for each in reductions
        )
        assert Trace(out).info["complete"] and places_in(out) == PLACES
        wait_until_clean(cluster)

    def test_a_hang_is_blamed_on_the_stuck_rank_and_not_on_a_node_that_is_down(
        self, cluster, training, out
    ):
        with training.trouble("stuck"):
            report, nodes = why(cluster, out, "--hosts", "n[1-2,9]", user="trainer")
            stacks = json.loads(
                cluster.ask("stacks", "--json", "--hosts", "n1,n2,10.77.0.3").stdout
            )
        assert injection.verdict(report["findings"]) == ("hang", "rank_stuck", LAST)
        assert report["findings"][0]["where"].startswith("wait_at_gate")
        assert nodes["n9"]["state"] in ("unreachable", "slow")
        mains = [t for t in stacks["threads"] if t["role"] == "rank" and t["pid"] == t["tid"]]
        assert sorted((each["host"], each["rank"]) for each in mains) == sorted(PLACES)
        assert f"rank {LAST} at wait_at_gate" in stacks["summary"]
        training.wait_for_steps()
        wait_until_clean(cluster)

    def test_record_takes_its_options_to_each_node_through_a_users_command(
        self, cluster, training, out
    ):
        via = ["--via", "ssh -l trainer {}", "--hosts", "n1,n2,nowhere"]
        command = cluster.command("record", *via, "-t", "torch", "-o", out)
        with cluster.head.start(*command) as record:
            record.expect("recording 2 of 3 nodes", stream="stderr")
            training.wait_for_steps()
            cluster.head.signal_tracer(signal.SIGINT)
            record.wait()
        assert "nowhere cannot be reached" in record.stderr
        trace = Trace(out)
        assert trace.info["complete"] and places_in(out) == PLACES
        assert {event["host"] for event in trace.events("range", "all_reduce")} == {"n1", "n2"}
        assert not trace.events("syscall")
        wait_until_clean(cluster)

    def test_nothing_is_left_when_the_coordinator_is_killed(self, cluster, training, out):
        command = cluster.command("record", "--hosts", "n1,n2", "-t", "sched", "-o", out)
        with cluster.head.start(*command) as record:
            record.expect("recording 2 nodes", stream="stderr")
            assert all(cluster.nodes[name].tracers() for name in ("n1", "n2"))
            parts = wait_for_ranks_in_parts(cluster)
            cluster.head.signal_tracer(signal.SIGKILL)
            record.wait(None)
        assert places_in(parts) == PLACES
        shutil.rmtree(parts)
        wait_until_clean(cluster)
        training.wait_for_steps()

    def test_a_node_that_is_cut_off_is_the_finding_and_its_agent_ends(self, cluster, training, out):
        patient = ["--hosts", "n1,n2", "--json", "-d", 150, "-fo", out]
        with cluster.head.start(*cluster.command("why", *patient)) as watching:
            watching.expect("found", count=2, stream="stderr")
            wait_for_ranks_in_parts(cluster)
            with cluster.unplugged("n2"):
                watching.wait()
                cluster.nodes["n2"].wait_until_clean()
                afterwards, nodes = why(cluster, out, "-f", "--hosts", "n1,n2")
        meanwhile = json.loads(watching.stdout)
        for report in (meanwhile, afterwards):
            assert injection.verdict(report["findings"]) == ("hang", "node_unreachable", None)
            assert report["findings"][0]["host"] == "n2"
        assert meanwhile["nodes"][1]["state"] == "lost"
        assert nodes["n2"]["state"] == "unreachable"


class TestUnderSlurm:
    """The job's owner asks, and has root on the nodes through sudo."""

    @pytest.fixture(scope="class")
    def training(self, cluster):
        cluster.start_slurm()
        with Training(cluster) as job:
            job.id = job.submit("trainer")
            yield job

    def test_a_straggler_is_named_and_another_job_is_left_alone(self, cluster, training, out):
        bystander = ["env", "RANK=0", "WORLD_SIZE=1", "sleep", "infinity"]
        with cluster.nodes["n1"].start(*bystander), training.trouble("late"):
            report, nodes = why(cluster, out, "--slurm", training.id, user="trainer")
        [finding] = [each for each in report["findings"] if each["rule"] == "straggler"]
        assert (finding["rank"], finding["host"], finding["job"]) == (LAST, "n2", training.id)
        assert set(nodes) == {"n1", "n2"} and places_in(out) == PLACES
        assert "sleep" not in {process["comm"] for process in Trace(out).info["processes"]}
        self.wait_until_only_the_job_runs(cluster, training)

    def test_stacks_show_a_hang_also_under_sudo(self, cluster, training):
        sudo = [*as_user("trainer"), "sudo", "--preserve-env=PATH,SLURM_CONF,TMPDIR"]
        with training.trouble("stuck"):
            shown = cluster.head.run(
                *sudo, cluster.sidelight, "stacks", "--slurm", training.id
            ).stdout
        assert f"rank {LAST} at wait_at_gate" in shown and "  tid n2:" in shown

    def test_root_is_told_how_to_reach_another_users_job(self, cluster, training):
        assert "add --via ssh" in cluster.ask("stacks", "--slurm", training.id, status=1).stderr
        shown = cluster.ask("stacks", "--slurm", training.id, "--via", "ssh").stdout
        assert "  tid n1:" in shown and " n2:" in shown

    def test_no_step_is_left_when_the_coordinator_is_killed(self, cluster, training, out):
        options = ["--slurm", training.id, "-t", "sched", "-o", out]
        with cluster.head.start(*cluster.command("record", *options, user="trainer")) as record:
            record.expect("recording 2 nodes", stream="stderr")
            cluster.head.signal_tracer(signal.SIGKILL)
            record.wait(None)
        shutil.rmtree(*cluster.work.glob("*.parts-*"))
        self.wait_until_only_the_job_runs(cluster, training)

    def test_the_recipe_in_deploy_records_every_node(self, cluster, training):
        recipe = shutil.copy(ROOT / "deploy/slurm-capture", cluster.work)
        command = [*as_user("trainer"), recipe, training.id, "traces", 1, "-t", "sched"]
        cluster.head.run(*command, env={"SIDELIGHT": cluster.sidelight})
        assert places_in(cluster.work / "traces") == PLACES

    def test_a_job_that_does_not_run_is_said_so(self, cluster, training):
        assert "cannot find Slurm job 999" in cluster.ask("why", "--slurm", 999, status=1).stderr
        held = cluster.head.run("sbatch", "--parsable", "--hold", "--wrap=true").stdout.strip()
        assert "it is PENDING" in cluster.ask("why", "--slurm", held, status=1).stderr

    @staticmethod
    def wait_until_only_the_job_runs(cluster, training):
        def steps():
            return cluster.head.run("squeue", "--steps", "--noheader", "--format=%j").stdout.split()

        wait_until(lambda: "sidelight" not in steps(), "the end of Sidelight's steps")
        wait_until_clean(cluster)
        training.wait_for_steps()
