"""Pieces of a training job, for traces whose every event is dictated. Rank r has pid 100 + r."""

from .synthetic import MS, OPEN, US, Hex, S, Script

STEP = 100 * MS


def job(ranks):
    script = Script()
    for rank in range(ranks):
        script.process(100 + rank, rank)
    return script


def job_on_gpus(ranks):
    """Each rank has worked on the GPU of its own number."""
    script = Script()
    for rank in range(ranks):
        script.process(100 + rank, rank, local_rank=rank)
        script.call("cudaLaunchKernel", S, US, "launch")
    return script


def reduce(script, rank, seq, ts, name="ncclAllReduce", comm=1, origin="create", **more):
    fields = {"comm": Hex(comm), "comm_rank": rank, "seq": seq, "seq_origin": origin, **more}
    category = "p2p" if "peer" in more else "collective"
    script.call(name, ts, US, category, "nccl", pid=100 + rank, count=8, dtype="int8", **fields)


def wait(script, rank, ts, dur, **more):
    script.call("cudaStreamSynchronize", ts, dur, "sync", pid=100 + rank, **more)


def train(script, ranks, busy, steps=20):
    """Each rank works for busy(rank, step), and then waits for the end of the step."""
    for step in range(steps):
        for rank in range(ranks):
            start, ready = step * STEP, step * STEP + busy(rank, step)
            reduce(script, rank, step + 1, ready)
            wait(script, rank, ready + US, start + STEP - ready - US)
            script.step(step, start, STEP, pid=100 + rank)
    return script


def hang(script, *ranks):
    for rank in ranks:
        wait(script, rank, S, 60 * S, flags=OPEN)
    return script


def host_counter(script, source, event, ts, **fields):
    script.event("counter", source, "", event, ts, 0 if source == "gpu" else S, pid=0, **fields)
