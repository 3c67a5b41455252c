"""faulty_train.py FAULT VICTIM STRENGTH DIRECTORY: DDP on gloo with one planted fault.

Run it under torchrun. Rank 0 saves a checkpoint in every run. STRENGTH is about the delay in ms.
"""

import ctypes
import gc
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

STEPS, FAULT_STEP, WIDTH = 30, 8, 16
# A rank has no GPU to wait for here, so it sleeps for one.
GPU_SECONDS = 0.03

fault, victim, strength, directory = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
if int(os.environ["RANK"]) != victim:
    fault = "nothing"


class Samples(Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if fault == "dataloader":
            time.sleep(GPU_SECONDS + 2 * strength / 1000)
        return torch.ones(WIDTH)


def plant(step):
    if fault == "gc":
        until = time.monotonic() + strength / 1000
        while time.monotonic() < until:
            gc.collect()
    if step != FAULT_STEP:
        return
    if fault == "segfault":
        ctypes.string_at(8)  # the line of the segfault
    if fault == "exception":
        raise RuntimeError("planted")
    if fault == "hang":
        os.write(1, b"stuck\n")
        time.sleep(3600)  # the line of the hang


def main():
    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(WIDTH, WIDTH))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    gc.freeze()
    ballast = [[] for _ in range(50_000)]  # for the collector to go through
    for step, batch in enumerate(DataLoader(Samples(), num_workers=1)):
        plant(step)
        time.sleep(GPU_SECONDS)
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
        if step == STEPS // 2 and dist.get_rank() == 0:
            torch.save([model.state_dict(), torch.ones(4 << 20), ballast], f"{directory}/saved.pt")
    dist.destroy_process_group()


main()
