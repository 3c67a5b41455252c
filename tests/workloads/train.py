"""A small data-parallel training job on gloo, with DataLoader workers. Run it under torchrun."""

import argparse
import inspect
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def pause(label):
    say(label, os.getpid())
    os.read(0, 1)


def announce_next_line(label):
    say(label, "at line", inspect.currentframe().f_back.f_lineno + 1)


def hang(rank):
    """The last rank never joins the others."""
    if rank == dist.get_world_size() - 1:
        announce_next_line("sleeping")
        time.sleep(3600)
    else:
        announce_next_line("reducing")
        dist.all_reduce(torch.ones(4))


def train_step(model, optimizer, inputs, targets):
    with torch.profiler.record_function("my label"):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    torch.cuda.nvtx.range_push("update")
    optimizer.step()
    torch.cuda.nvtx.range_pop()
    return loss.item()


def make_epoch(options, rank):
    """Returns a function that trains one epoch and returns its losses."""
    torch.manual_seed(0)
    layers = [torch.nn.Linear(options.width, options.width) for _ in range(3)]
    model = DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1 + rank)
    data = torch.randn(2, options.steps * options.batch, options.width)
    loader = DataLoader(
        TensorDataset(*data),
        batch_size=options.batch,
        num_workers=options.workers,
        persistent_workers=options.workers > 0,
    )
    return lambda: [train_step(model, optimizer, *batch) for batch in loader]


def timed(epoch, options):
    """Prints the mean step of an epoch in seconds, after one to warm up."""
    epoch()
    start = time.perf_counter()
    epoch()
    say("step takes", (time.perf_counter() - start) / options.steps)


def main():
    parser = argparse.ArgumentParser()
    for name, default in {"steps": 12, "width": 32, "batch": 8, "workers": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("script", nargs="+", help="train, pause, hang, time or profile, in order")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    epoch = make_epoch(options, rank)
    for action in options.script:
        if action == "train":
            say("losses", rank, *(loss.hex() for loss in epoch()))
        elif action == "pause":
            pause("paused")
        elif action == "hang":
            hang(rank)
        elif action == "time":
            timed(epoch, options)
        elif action == "profile":
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
                timed(epoch, options)
        else:
            sys.exit(f"no such action: {action}")
    dist.destroy_process_group()


main()
