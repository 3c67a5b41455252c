"""One rank in the lab. For each line of input, prints what an all_reduce costs the host, in us."""

import sys
import time

import torch
import torch.distributed as dist

COUNT = 5000

dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
data = torch.zeros(1, device="cuda")
dist.all_reduce(data)
print("ready", flush=True)
for _ in sys.stdin:
    start = time.perf_counter()
    for _ in range(COUNT):
        dist.all_reduce(data, async_op=True).wait()
    print("took", 1e6 * (time.perf_counter() - start) / COUNT, flush=True)
    torch.cuda.synchronize()
