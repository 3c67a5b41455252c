"""The least that a rank of torchrun can do and still show a PyTorch range and an NVTX range."""

import torch

with torch.profiler.record_function("label"):
    torch.cuda.nvtx.mark("mark")
