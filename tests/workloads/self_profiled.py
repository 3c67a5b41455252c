"""Trains under torch.profiler, and sleeps in each step. The argument is the profiler's file."""

import sys
import time

import torch
from torch.profiler import ProfilerActivity, profile


def poll_the_tracker():
    time.sleep(0.05)


def main():
    model = torch.nn.Linear(64, 64).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batch = torch.ones(8, 64, device="cuda")
    schedule = torch.profiler.schedule(wait=5, warmup=1, active=6, repeat=1)
    with profile(activities=[ProfilerActivity.CPU], schedule=schedule) as profiler:
        for _ in range(18):
            poll_the_tracker()
            with torch.profiler.record_function("train"):
                model(batch).sum().backward()
                optimizer.step()
                torch.cuda.synchronize()
            profiler.step()
    profiler.export_chrome_trace(sys.argv[1])


if __name__ == "__main__":
    main()
