"""A small transformer in the lab (tests/support/lab.py), under torchrun, with a planted fault.

Rank 0 prints `training` after its third step. The victim prints `planted` when it plants a fault
that happens once. Each rank prints its median step at the end.
"""

import argparse
import ctypes
import datetime
import functools
import gc
import os
import statistics
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

FAULTS = {
    "none": "healthy; bound by the GPU unless --kernel-us is small",
    "slow-gpu": "the victim's kernels take --slowdown times as long",
    "late-host": "the victim sleeps --delay-ms before each step",
    "starved": "every rank's DataLoader takes --delay-ms for a batch",
    "item": "every rank calls .item() for each parameter's gradient",
    "gc": "the victim collects garbage for --delay-ms before each step",
    "oom-retry": "the victim's allocator must empty its cache in each step",
    "skip": "once: the victim skips the all_reduce of the loss, or with --graph a replay",
    "stuck-kernel": "once: a kernel of the victim never ends",
    "stuck-collective": "once: every rank starts a collective that never ends",
    "stuck-host": "once: the victim sleeps for ever",
    "oom": "once: the victim asks for more memory than there is",
    "illegal-address": "once: a kernel of the victim fails with a sticky illegal address",
    "ecc": "once: a kernel of the victim meets an uncorrectable ECC error",
}
ON_EVERY_RANK = ("starved", "item")
WIDTH, WORDS, LENGTH, BATCH = 512, 4096, 128, 8
STAGES, MICROBATCHES = 2, 4
BLOCKING_SYNC, ECC_UNCORRECTABLE, ILLEGAL_ADDRESS = 4, 214, 700
RANK, LOCAL_RANK = int(os.environ.get("RANK", 0)), int(os.environ.get("LOCAL_RANK", 0))
STAND_INS = ctypes.CDLL(None)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:18}{meaning}" for name, meaning in FAULTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--parallel", choices=["ddp", "fsdp", "pipeline"], default="ddp")
    add("--graph", action="store_true", help="capture the step once, and replay it")
    add("--sync-every", type=int, default=1, help="steps between loss.item(); 0 is never")
    add("--spin", action="store_true", help="waits spin, as CUDA's do; needs a CPU for each rank")
    add("--kernel-us", type=float, default=250, help="the mean length of a kernel")
    add("--layers", type=int, default=4)
    add("--steps", type=int, default=60)
    add("--turn", type=int, default=0, help="run so many steps for each line of the input")
    add("--timeout", type=float, default=600, help="of the process groups, in seconds")
    add("--workers", type=int, default=0, help="of the DataLoader")
    add("--seed", type=int, default=0, help="of the kernels' jitter")
    add("--fault", choices=FAULTS, default="none")
    add("--victim", type=int, default=1, metavar="RANK")
    add("--at", type=int, default=15, metavar="STEP", help="when a fault that happens once does")
    add("--gate", metavar="FILE", help="after the third step, wait until this exists")
    add("--delay-ms", type=float, default=40)
    add("--slowdown", type=float, default=1.3)
    arguments = parser.parse_args()
    if arguments.graph and arguments.parallel != "ddp":
        parser.error("--graph needs --parallel ddp")
    return arguments


args = parse_arguments()
FAULT = args.fault if args.victim == RANK or args.fault in ON_EVERY_RANK else "none"
TIMEOUT = datetime.timedelta(seconds=args.timeout)


def say(line):
    """In one write, so that the ranks' lines do not mix."""
    os.write(1, f"{line}\n".encode())


def dawdle_before_step():
    time.sleep(args.delay_ms / 1000)


def decode_slowly():
    time.sleep(args.delay_ms / 1000)


def read_each_gradient_norm(model):
    return [p.grad.norm().item() for p in model.parameters() if p.grad is not None]


def collect_garbage():
    """Full collections, each of which walks all of PyTorch's objects, for at least the delay."""
    end = time.monotonic() + args.delay_ms / 1000
    while time.monotonic() < end:
        gc.collect()


@functools.cache
def scratch_stream():
    """Its blocks are not lent to the model's tensors, which would keep them from being freed."""
    return torch.cuda.Stream()


def outgrow_the_cache(step):
    """The cached block is too small, and leaves no room for another."""
    with torch.cuda.stream(scratch_stream()):
        torch.empty((41 << 30) + (step << 24), dtype=torch.uint8, device="cuda")


def sleep_for_ever():
    time.sleep(1e6)


def allocate_too_much():
    torch.empty(100 << 30, dtype=torch.uint8, device="cuda")


ONCE = {
    "skip": lambda: None,  # the step does it
    "stuck-kernel": lambda: STAND_INS.sim_hang_next_kernel(),
    "stuck-collective": lambda: STAND_INS.sim_hang_next_collective(),
    "stuck-host": sleep_for_ever,
    "oom": allocate_too_much,
    "illegal-address": lambda: STAND_INS.sim_fail_next_kernel(ILLEGAL_ADDRESS),
    "ecc": lambda: STAND_INS.sim_fail_next_kernel(ECC_UNCORRECTABLE),
}


def plant(step):
    if FAULT == "late-host":
        dawdle_before_step()
    elif FAULT == "gc":
        collect_garbage()
    elif FAULT == "oom-retry":
        outgrow_the_cache(step)
    elif FAULT in ONCE and step == args.at:
        say("planted")
        ONCE[FAULT]()


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return args.steps

    def __getitem__(self, index):
        if FAULT == "starved":
            decode_slowly()
        return torch.randint(WORDS, (BATCH, LENGTH))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).view(len(x), LENGTH, 3, 8, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def transformer(layers, first=True, last=True):
    with torch.device("cuda"):
        parts = [nn.Embedding(WORDS, WIDTH)] if first else []
        parts += [Block() for _ in range(layers)]
        parts += [nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS)] if last else []
    return nn.Sequential(*parts)


def cross_entropy(scores, words):
    return F.cross_entropy(scores.flatten(0, 1), words.flatten())


class DataParallel:
    """Every rank has the whole model, or under FSDP a shard of each layer."""

    def __init__(self):
        self.model = transformer(args.layers)
        if args.parallel == "ddp":
            self.model = nn.parallel.DistributedDataParallel(self.model, device_ids=[LOCAL_RANK])
        else:
            from torch.distributed.fsdp import fully_shard

            for part in [*self.model[1 : 1 + args.layers], self.model]:
                fully_shard(part)

    def backpropagate(self, batch):
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=not args.graph):
            loss = cross_entropy(self.model(batch), batch)
        loss.backward()
        return loss.detach()


class Pipeline:
    """Ranks 0 and 1 are the stages of one replica, ranks 2 and 3 those of the next."""

    def __init__(self):
        from torch.distributed.pipelining import PipelineStage, Schedule1F1B

        size = dist.get_world_size()
        assert size % STAGES == 0, f"a pipeline needs a multiple of {STAGES} ranks"
        replicas = [list(range(first, first + STAGES)) for first in range(0, size, STAGES)]
        self.index, self.replicas, stages = RANK % STAGES, None, None
        if len(replicas) > 1:
            stages = own_group(replicas, "pipeline")
            self.replicas = own_group([list(same) for same in zip(*replicas)], "data_parallel")
        self.model = transformer(max(args.layers // STAGES, 1), self.index == 0, self.index == 1)
        device = torch.device("cuda", LOCAL_RANK)
        # Ranks cannot tell each other their shapes: PyTorch adds up the message's size on the GPU.
        shape = (BATCH // MICROBATCHES, LENGTH)
        words = torch.empty(shape, dtype=torch.long, device=device)
        hidden = torch.empty((*shape, WIDTH), device=device, requires_grad=True)
        scores = torch.empty((*shape, WORDS), device=device, requires_grad=True)
        takes, gives = [(words, hidden), (hidden, scores)][self.index]
        stage = PipelineStage(self.model, self.index, STAGES, device, takes, gives, group=stages)
        self.schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=cross_entropy)

    def backpropagate(self, batch):
        losses = []
        if self.index == 0:
            self.schedule.step(batch)
        else:
            self.schedule.step(target=batch, losses=losses)
        if self.replicas:
            gradients = torch.cat([p.grad.flatten() for p in self.model.parameters()])
            dist.all_reduce(gradients, group=self.replicas)
        return losses[-1].detach() if losses else torch.zeros((), device="cuda")


def own_group(members, description):
    group, _ = dist.new_subgroups_by_enumeration(members, timeout=TIMEOUT, group_desc=description)
    return group


class Trainer:
    def __init__(self):
        self.parallel = Pipeline() if args.parallel == "pipeline" else DataParallel()
        self.model = self.parallel.model
        self.optimizer = torch.optim.AdamW(self.model.parameters(), capturable=args.graph)

    def step(self, batch, skip=False):
        self.optimizer.zero_grad()
        loss = self.parallel.backpropagate(batch.cuda(non_blocking=True))
        if FAULT == "item" and not args.graph:
            read_each_gradient_norm(self.model)
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        if not skip:
            dist.all_reduce(loss)
        return loss


class CapturedTrainer:
    """As PyTorch's notes on CUDA graphs prescribe: DDP warms up for 11 steps on a side stream."""

    def __init__(self):
        self.batch = torch.zeros((BATCH, LENGTH), dtype=torch.long, device="cuda")
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            self.trainer = Trainer()
            for _ in range(11):
                self.trainer.step(self.batch)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=side):
            self.loss = self.trainer.step(self.batch)

    def step(self, batch, skip=False):
        self.batch.copy_(batch, non_blocking=True)
        if not skip:
            self.graph.replay()
        if FAULT == "item":
            read_each_gradient_norm(self.trainer.model)
        return self.loss


class Profiler:
    """The stand-ins have no CUPTI, so torch.profiler sees only the host."""

    running = None

    def follow(self, line):
        if line == "profile":
            self.running = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
            self.running.start()
        elif line == "stop":
            self.running.stop()


def train(trainer):
    """Returns when each step ended on the host."""
    profiler = Profiler()
    loader = torch.utils.data.DataLoader(
        Batches(), batch_size=None, num_workers=args.workers, pin_memory=True
    )
    ends = []
    for step, batch in enumerate(loader):
        plant(step)
        loss = trainer.step(batch, skip=FAULT == "skip" and step == args.at)
        if args.sync_every and step % args.sync_every == 0:
            loss.item()
        ends.append(time.monotonic())
        if step == 2 and RANK == 0:
            say("training")
        while step == 2 and args.gate and not os.path.exists(args.gate):
            time.sleep(0.01)
        if args.turn and step and step % args.turn == 0:
            # The first step of a turn finds the caches cold.
            took = (ends[-1] - ends[-args.turn]) / (args.turn - 1)
            say(f"pid {os.getpid()} took {took * 1e3:.3f} ms")
            profiler.follow(input())
    torch.cuda.synchronize()
    return ends


def main():
    torch.cuda.set_device(LOCAL_RANK)
    if not args.spin:
        STAND_INS.cudaSetDeviceFlags(BLOCKING_SYNC)
    dist.init_process_group("nccl", timeout=TIMEOUT, device_id=torch.device("cuda", LOCAL_RANK))
    kernel_us = args.kernel_us * (args.slowdown if FAULT == "slow-gpu" else 1)
    STAND_INS.sim_set_kernel_us(ctypes.c_double(kernel_us), ctypes.c_uint64(args.seed << 8 | RANK))
    trainer = CapturedTrainer() if args.graph else Trainer()
    ends = train(trainer)
    steps = [after - before for before, after in zip(ends[2:], ends[3:])] or [0]
    say(f"rank {RANK}: median step {statistics.median(steps) * 1e3:.2f} ms")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
