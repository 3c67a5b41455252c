"""The summaries and filters on traces that were really recorded."""

import json

from support import Job, Trace, attach, record, scripted, sidelight


def test_copies_and_launches_add_up_for_each_rank(tmp_path):
    for rank, copies in enumerate((100, 200)):
        job = scripted.command(f"copies={copies}", "launches=7")
        record(tmp_path / f"{rank}.sltrace", job, env={"RANK": rank, "WORLD_SIZE": 2})
    trace = Trace(tmp_path)

    rows = trace.stats("cuda_mem_sum", "--by", "rank")
    assert [(row["Rank"], row["Operation"], row["Total Bytes"]) for row in rows] == [
        (0, "copy HostToDevice", sum(scripted.copies(100))),
        (1, "copy HostToDevice", sum(scripted.copies(200))),
    ]
    (kernel,) = trace.stats("cuda_launch_sum", "--rank", 1)
    assert (kernel["Name"], kernel["Num Calls"]) == ("scale(float*, int)", 7)
    assert trace.info["events"] == len(trace.events()) and trace.info["hosts"] == 1

    result = json.loads(sidelight("diff", "--json", *sorted(tmp_path.iterdir())).stdout)
    counts = {
        c["name"]: c["count"] for c in result["changes"] if c["count"] and c["count"]["changed"]
    }
    assert {name: (c["a"], c["b"]) for name, c in counts.items()} == {"cudaMemcpyAsync": (100, 200)}


def test_io_and_scheduling_of_a_file_copy(out, tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    source.write_bytes(bytes(300_000))
    command = ["dd", f"if={source}", f"of={copy}", "bs=1000", "status=none"]
    trace = record(out, command, "--syscall-threshold", 0)

    files = {
        row["File"]: (row["Bytes Read"], row["Bytes Written"]) for row in trace.stats("io_sum")
    }
    assert (files[str(source)], files[str(copy)]) == ((300_000, 0), (0, 300_000))
    (thread,) = trace.stats("sched_sum")
    running = sum(event["dur"] for event in trace.events("sched", "running"))
    assert (thread["Thread Name"], thread["Running (ns)"]) == ("dd", running)


def test_a_capture_can_be_summarised_while_it_runs(out):
    with Job(scripted.command("pause=ready", "copies=50", "hang")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            job.resume()
            capture.wait_for(lambda trace: trace.calls("cudaDeviceSynchronize"), "the open call")
            rows = Trace(out).stats("cuda_api_sum")
            assert "still writing" in sidelight("stats", out).stderr
    assert {row["Name"]: row["Num Calls"] for row in rows} == {
        "cudaMemcpyAsync": 50,
        "cudaLaunchKernel": 1,
        "cudaDeviceSynchronize": 1,
    }
