"""Python at the bottom of deep stacks, to measure what sampling it costs.

sampled.py compute            for each line read, prints the seconds that a fixed task took
sampled.py crowd RANK WORKERS a rank and its workers, which give as many samples as busy ones do
sampled.py wander STACKS S    sleeps for S seconds in all, in that many different stacks
"""

import os
import random
import sys
import time

DEPTH = 40
LEAVES = {}
for number in range(4096):
    exec(compile(f"def leaf{number}(task): task()", f"leaf{number}.py", "exec"), LEAVES)


def descend(task, stacks=1, levels=DEPTH):
    if levels:
        return descend(task, stacks, levels - 1)
    return LEAVES[f"leaf{random.randrange(stacks)}"](task)


def compute():
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        descend(lambda: sum(i * i for i in range(4_000_000)))
        print("took", time.perf_counter() - start, flush=True)


def crowd(ranks, workers):
    """A sleep of a period's length gives one sample, as running does, and needs no CPU."""
    for rank in range(ranks):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks))
            os.execv(sys.executable, [sys.executable, __file__, "rank", str(workers)])
    os.wait()


def rank(workers):
    is_worker = any(os.fork() == 0 for _ in range(workers))
    os.write(1, b"ready\n")
    while True:
        descend(lambda: time.sleep((4 if is_worker else 1) / 99), 100)


def wander(stacks, seconds):
    for _ in range(seconds * 99):
        descend(lambda: time.sleep(1 / 99), stacks)


globals()[sys.argv[1]](*map(int, sys.argv[2:]))
