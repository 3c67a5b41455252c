"""RDMA verbs: real programs and libraries on soft-RoCE, in the guests of scripts/vm."""

import re
import sys
from collections import Counter

import pytest

from support import Capture, Job, attach, build, network, record
from support.paths import WORKLOADS

vm = pytest.mark.vm
ADDRESS = "192.0.2.1"
FLOOD = 20_000_000

# Runs "$1" as a server, then "$2" once "$3" shows that the server listens.
PAIR = """
$1 > /dev/null & server=$!
until eval "$3" > /dev/null; do sleep 0.05; done
$2 > /dev/null && wait $server && echo $server
"""


def tcp_listener(port):
    return f"grep -i ':{port:04x} .* 0A ' /proc/net/tcp /proc/net/tcp6"


PAIRS = {
    "classic": (
        "ibv_rc_pingpong -g 1 -s 1000 -n 30 -r 50 -p 7001",
        "127.0.0.1",
        tcp_listener(7001),
    ),
    "wr": ("ibv_rc_pingpong -g 1 -s 2000 -n 20 -r 40 -p 7002 -N", "127.0.0.1", tcp_listener(7002)),
    "bandwidth": (
        "ib_write_bw -F -x 1 -s 4096 -n 64 -l 8 -p 7003",
        "127.0.0.1",
        tcp_listener(7003),
    ),
}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """One capture of all pairs, as a guest is slow: {name: (server's calls, client's calls)}."""
    pairs = {name: (tool, f"{tool} {to}", ready) for name, (tool, to, ready) in PAIRS.items()}
    rping = f"rping -a {ADDRESS} -p 7004 -C 5 -S 300"
    pairs["rping"] = (f"{rping} -s", f"{rping} -c", "rdma resource show cm_id | grep LISTEN")
    words = [word for pair in pairs.values() for word in pair]
    script = f"while [ $# != 0 ]; do {PAIR} shift 3; done"
    path = tmp_path_factory.mktemp("verbs") / "tools.sltrace"
    trace = record(path, ["sh", "-ec", script, "sh", *words], "-t", "verbs,nic")
    assert trace.info["lost"] == 0
    users = sorted({call["pid"] for call in trace.calls("ibv_create_qp")})
    assert users[::2] == [int(pid) for pid in trace.stdout.split()]
    calls = [trace.calls(pid=pid) for pid in users]
    return {"trace": trace, **dict(zip(pairs, zip(calls[::2], calls[1::2])))}


def args_of(calls, name):
    return [call["args"] for call in calls if call["name"] == name]


def posts(calls):
    found = [call["args"] for call in calls if call["category"] == "post"]
    return Counter((args["opcode"], args["bytes"], args["interface"]) for args in found)


@vm
@pytest.mark.parametrize(
    ("interface", "size", "sends", "depth"), [("classic", 1000, 30, 50), ("wr", 2000, 20, 40)]
)
def test_pingpong_gives_exactly_its_posts(tools, interface, size, sends, depth):
    for side in tools[interface]:
        assert posts(side) == {("SEND", size, interface): sends, ("RECV", size, "classic"): depth}
        assert [args["bytes"] for args in args_of(side, "ibv_reg_mr")] == [size]


@vm
def test_a_connection_can_be_matched_from_both_ends(tools):
    ends = []
    for side in tools["classic"]:
        [created] = args_of(side, "ibv_create_qp")
        init, receive, send = args_of(side, "ibv_modify_qp")
        assert [args["state"] for args in (init, receive, send)] == ["INIT", "RTR", "RTS"]
        assert "remote_qpn" not in init and "remote_qpn" not in send
        assert (receive["device"], receive["remote_gid"]) == ("rxe0", f"::ffff:{ADDRESS}")
        assert {args["qpn"] for args in args_of(side, "ibv_post_send")} == {created["qpn"]}
        ends.append((receive["qpn"], receive["remote_qpn"]))
    assert ends[0] == ends[1][::-1] and ends[0] != ends[1]


@vm
def test_ib_write_bw_gives_exactly_its_posts(tools):
    server, client = tools["bandwidth"]
    assert not posts(server)
    [((opcode, size, _), count)] = posts(client).items()
    assert (opcode, size, count) == ("RDMA_WRITE", 4096, 64)


@vm
def test_rping_gives_exactly_its_posts_and_its_connection(tools):
    server, client = tools["rping"]
    control = {("SEND", 16, "classic"): 10, ("RECV", 16, "classic"): 11}
    assert posts(client) == control
    data = {("RDMA_READ", 300, "classic"): 5, ("RDMA_WRITE", 300, "classic"): 5}
    assert posts(server) == {**control, **data}

    [request] = args_of(client, "cm_send_req")
    assert (request["device"], request["remote"]) == ("rxe0", f"{ADDRESS}:7004")
    assert request["qpn"] == args_of(client, "ibv_create_qp")[0]["qpn"]
    assert "ESTABLISHED" in [args["event"] for args in args_of(server, "cm_event_handler")]
    registered = sorted(args["bytes"] for args in args_of(client, "ibv_reg_mr"))
    assert sorted(args["bytes"] for args in args_of(client, "mr_dereg")) == registered


@vm
def test_the_summaries_add_up(tools):
    rows = {(row["Name"], row["Detail"]): row for row in tools["trace"].stats("verbs_sum")}
    writes = rows["ibv_post_send", "RDMA_WRITE"]
    assert (writes["Count"], writes["Bytes"]) == (64 + 5, 64 * 4096 + 5 * 300)
    assert rows["ibv_reg_mr", None]["Total Time (ns)"] > 0
    [port] = [row for row in tools["trace"].stats("nic_sum") if row["Device"] == "rxe0/1"]
    assert port["Link"] == "up" and port["TX Packets"] >= 64 * 4096 // 1024


EVERYTHING = [
    ("ibv_post_srq_recv", "RECV", 11, 512),
    ("ibv_post_recv", "RECV", 10, 512),
    ("ibv_post_recv", "RECV", 11, 512),
    ("ibv_post_send", "SEND", 1, 321),
    ("ibv_post_send", "SEND", 2, 5),
    ("ibv_post_send", "RDMA_WRITE", 3, 7),
    ("ibv_post_send", "RDMA_READ", 4, 4000),
    *[("ibv_post_send", "RDMA_WRITE", 1000 + index, 123) for index in range(200)],
]


def requests(trace):
    calls = trace.calls(category="post")
    return [(c["name"], *(c["args"][key] for key in ("opcode", "wr_id", "bytes"))) for c in calls]


@vm
@pytest.mark.smoke
def test_a_running_program_shows_every_request_and_polls_without_a_trap(out):
    with Job([network.rdma_program(), "all"]) as job:
        job.expect("ready")
        with attach(out, job, "-t", "verbs") as capture:
            job.resume()
            job.expect("done")
        assert job.expect("probed") == "probed poll=0 post=1"
    assert requests(capture.trace) == EVERYTHING
    assert not capture.trace.calls("ibv_poll_cq")


@vm
def test_completions_and_errors_of_a_program_that_loads_the_library_late(out):
    trace = record(out, [network.rdma_program(late_load=True), "fail"], "-t", "verbs,verbs-poll")
    assert "verbs-poll costs" in trace.stderr
    assert requests(trace)[: len(EVERYTHING)] == EVERYTHING
    assert args_of(trace.calls(), "ibv_open_device")[0]["device"] == "rxe0"
    sender, receiver = map(int, re.search(r"qpns (\d+) (\d+)", trace.stdout).groups())
    *done, extended = args_of(trace.calls(), "ibv_poll_cq")
    assert (extended["status"], extended["wr_id"]) == ("SUCCESS", 1000)
    assert Counter((args["qpn"], args["status"], args.get("opcode")) for args in done) == {
        (receiver, "SUCCESS", "RECV"): 2,
        (sender, "SUCCESS", "SEND"): 2,
        (sender, "SUCCESS", "RDMA_READ"): 1,
        (sender, "SUCCESS", "RDMA_WRITE"): 201,
        (sender, "REM_ACCESS_ERR", None): 1,
    }
    assert args_of(trace.calls(), "ibv_async_event")[-1] == {"event": "CQ_ERR", "fatal": True}


def test_posts_are_exact_on_a_stand_in_provider(out):
    with Job([build.program("posts.c", libraries=[network.provider()]), 5000]) as job:
        job.expect("ready")
        with Capture(out, "-t", "verbs", "--pid", job.pid) as capture:
            job.resume()
            job.expect("done")
            trace = capture.stop()
    assert requests(trace) == [("ibv_post_send", "SEND", number, 4096) for number in range(5000)]


def test_a_registration_through_mlx5s_own_function_is_traced(out, tmp_path):
    source = tmp_path / "mlx5.c"
    source.write_text(
        "void *mlx5dv_reg_dmabuf_mr(void *pd, long offset, long length, long iova, int fd,"
        " int access, int mlx5_access) { return (void *)0x5000; }"
    )
    library = build.library("libmlx5.so.1", source)
    command = [sys.executable, WORKLOADS / "call_library.py", "mlx5", library]
    with Job(command) as job:
        job.expect("ready")
        with attach(out, job, "-t", "verbs") as capture:
            job.resume()
            job.expect("results")
    assert args_of(capture.trace.calls(), "mlx5dv_reg_dmabuf_mr") == [
        {"bytes": 4096, "ptr": "0x7000", "access": 7, "mr": "0x5000"}
    ]


def flood(out, count, *options):
    with Job([build.program("posts.c", libraries=[network.provider()]), count]) as job:
        job.expect("ready")
        with attach(out, job, *options) as capture:
            job.resume()
            job.expect("done")
    return capture.trace


def test_a_budget_pauses_a_flood_of_posts_and_says_so(out):
    trace = flood(out, FLOOD, "-t", "verbs", "--budget", "0.1%")
    numbers = [number for _, _, number, _ in requests(trace)]
    assert numbers[:100] == list(range(100)) and numbers[-1] < FLOOD / 2
    assert ("verbs", "paused") in {(e["source"], e["state"]) for e in trace.info["coverage"]}


def test_a_flood_of_posts_is_sampled_by_default_and_the_trace_says_so(out):
    trace = flood(out, FLOOD)
    numbers = [number for _, _, number, _ in requests(trace)]
    assert numbers[:100] == list(range(100)) and len(numbers) < FLOOD / 10
    [paused] = [e for e in trace.info["coverage"] if e["state"] == "paused"]
    assert paused["source"] == "verbs" and "over 2% of a thread" in paused["detail"]
    assert "-t default,verbs keeps them all" in trace.stderr


@pytest.mark.parametrize(("count", "options"), [(100, []), (50_000, ["-t", "default,verbs"])])
def test_every_post_is_kept_when_they_are_few_or_verbs_is_named(out, count, options):
    trace = flood(out, count, *options)
    assert [number for _, _, number, _ in requests(trace)] == list(range(count))
    assert "paused" not in {e["state"] for e in trace.info["coverage"]}
