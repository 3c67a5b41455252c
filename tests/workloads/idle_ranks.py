"""A launcher and its ranks, each of which does one thing for ever. It collects one on request.

idle_ranks.py ACTIVITY...    one for each rank; start it under the name torchrun
idle_ranks.py --rank ACTIVITY    one rank, or with "gloo" a rank of PyTorch
"""

import os
import signal
import subprocess
import sys
import threading
import time


def read_pipe():
    os.read(os.pipe()[0], 1)


def sleep():
    time.sleep(3600)


def spin():
    while True:
        pass


def gloo():
    import torch.distributed as dist

    dist.init_process_group("gloo")
    announce()
    if dist.get_rank() == 1:
        sleep()
    dist.barrier()


def announce():
    os.write(1, f"rank{os.environ['RANK']} {os.getpid()}\n".encode())


def run_rank(activity):
    # The newest thread comes first in the interpreter's list, and must not pass for the main one.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    if activity != "gloo":
        announce()
    globals()[activity]()


def launch(activities):
    sizes = {"WORLD_SIZE": str(2 * len(activities)), "LOCAL_WORLD_SIZE": str(len(activities))}
    children = []
    for local, activity in enumerate(activities):
        numbers = {"RANK": str(len(activities) + local), "LOCAL_RANK": str(local)}
        command = [sys.executable, os.path.realpath(__file__), "--rank", activity]
        children.append(subprocess.Popen(command, env={**os.environ, **sizes, **numbers}))
    sys.stdin.readline()
    os.wait()
    print("collected", flush=True)
    signal.pause()


if sys.argv[1] == "--rank":
    run_rank(sys.argv[2])
else:
    launch(sys.argv[1:])
