"""Data-parallel training on gloo without end. Files in a directory have its last rank misbehave."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

CONTROL = Path(sys.argv[1])


def fetch_batch():
    time.sleep(0.04)
    return torch.randn(8, 32)


def fetch_again():
    time.sleep(0.12)


def wait_at_gate():
    (CONTROL / "is-stuck").touch()
    (CONTROL / "gate").read_text()


def main():
    dist.init_process_group("gloo")
    is_last = dist.get_rank() == dist.get_world_size() - 1
    model = DistributedDataParallel(torch.nn.Linear(32, 32))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    while True:
        batch = fetch_batch()
        if is_last and (CONTROL / "late").exists():
            fetch_again()
        if is_last and (CONTROL / "stuck").exists():
            wait_at_gate()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        if is_last:
            with open(CONTROL / "steps", "a") as steps:
                steps.write(".")


main()
