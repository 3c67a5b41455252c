"""Throws through every probed function of PyTorch and CPython, and switches stacks inside each.

What it prints must not depend on whether it is traced. It ends with two plain training steps.
"""

import asyncio
import datetime
import gc
import os
import sys
import threading

import greenlet
import torch
import torch.distributed as dist
from torch.profiler import record_function


class Hook(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, action):
        context.action = action
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        context.action()
        return gradient, None


class Dataset(torch.utils.data.Dataset):
    def __init__(self, action):
        self.action = action

    def __len__(self):
        return 1

    def __getitem__(self, index):
        self.action()
        return index


class Garbage:
    def __init__(self, action):
        self.action, self.cycle = action, self

    def __del__(self):
        self.action()


def in_label(action):
    with record_function("label"):
        action()


def in_nvtx(action):
    with torch.cuda.nvtx.range("nvtx"):
        action()


def in_backward(action):
    Hook.apply(torch.ones(2, requires_grad=True), action).sum().backward()


def in_optimizer(action):
    torch.optim.SGD([torch.ones(2, requires_grad=True)], lr=0.1).step(action)


def in_dataloader(action):
    next(iter(torch.utils.data.DataLoader(Dataset(action))))


def in_collection(action):
    Garbage(action)
    gc.collect()


def fail():
    torch.ones(2) @ torch.ones(3)  # a C++ exception first


def throw_through(place):
    try:
        place(fail)
    except RuntimeError as error:
        print(place.__name__, "threw", str(error)[:24])


def switch_within(place):
    main = greenlet.getcurrent()
    other = greenlet.greenlet(lambda: place(lambda: main.switch("away")))
    print(place.__name__, other.switch())
    with record_function("meanwhile"):
        sum(range(1000))
    other.switch()
    print(place.__name__, "finished", other.dead)


def fail_in_gloo():
    """Rank 1 never comes, so the collective throws its timeout on gloo's own thread."""
    store, groups = dist.HashStore(), {}

    def join(rank):
        groups[rank] = dist.ProcessGroupGloo(store, rank, 2)

    peer = threading.Thread(target=join, args=[1])
    peer.start()
    join(0)
    peer.join()
    options = dist.AllreduceOptions()
    options.timeout = datetime.timedelta(milliseconds=50)
    try:
        groups[0].allreduce([torch.ones(2)], options).wait()
    except RuntimeError as error:
        print("gloo threw", "Timed out" in str(error))


async def interleave():
    """The range that begins first also ends first."""
    first_may_end, second_may_end = asyncio.Event(), asyncio.Event()

    async def task(label, then, until):
        with record_function(label):
            then.set()
            await until.wait()
        second_may_end.set()

    await asyncio.gather(
        task("first", asyncio.Event(), first_may_end),
        task("second", first_may_end, second_may_end),
    )


def train_plainly():
    """No DataLoader and no DDP: two steps, each of two backward passes and two optimizers."""
    layers = [torch.nn.Linear(2, 2) for _ in range(2)]
    optimizers = [torch.optim.SGD(layer.parameters(), lr=0.1) for layer in layers]
    torch.cuda.nvtx.mark("training")
    for _ in range(2):
        for _ in range(2):
            torch.nn.Sequential(*layers)(torch.ones(2)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()


def main():
    sys.unraisablehook = lambda what: print("unraisable", what.exc_type.__name__)
    print("ready", flush=True)
    os.read(0, 1)
    for place in (in_label, in_nvtx, in_backward, in_optimizer, in_dataloader, in_collection):
        throw_through(place)
        switch_within(place)
    fail_in_gloo()
    asyncio.run(interleave())
    train_plainly()
    print("done")


main()
