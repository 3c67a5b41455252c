"""Trains one step under torch.profiler, and saves its trace to the path given.

Sidelight watches the same step, so the two must agree whatever algorithms the libraries pick.
"""

import sys

import torch
from torch import nn

model = nn.Sequential(
    nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 30 * 30, 64), nn.LayerNorm(64)
).cuda()
optimizer = torch.optim.Adam(model.parameters())
batch = torch.randn(32, 3, 32, 32)


def step():
    optimizer.zero_grad()
    model(batch.cuda()).square().mean().backward()
    optimizer.step()
    torch.cuda.synchronize()


for _ in range(3):
    step()
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
    torch.cuda.profiler.start()
    step()
    torch.cuda.profiler.stop()
profiler.export_chrome_trace(sys.argv[1])
