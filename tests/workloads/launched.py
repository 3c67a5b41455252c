"""One small gloo job, whose ranks are started as people start them. The last rank is slow.

Into the file $PROGRESS, because Ray's actors cannot print, each rank writes "rankN PID", and
"workerN PID" for what it starts. With --hang it then writes "hung PID" and makes no further call.
"""

import argparse
import os
import subprocess
import sys
import time

RANKS = 2


def say(label, pid):
    with open(os.environ["PROGRESS"], "a") as progress:
        progress.write(f"{label} {pid}\n")


def augment(options, rank):
    return sum(i * i % 7 for i in range(options.delay if rank == RANKS - 1 else 10))


def start_early_worker():
    """A grandchild that is there before the rank is known. It ends with the rank."""
    script = "sh -c 'echo $$; exec cat'; :"
    shell = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return shell, int(shell.stdout.readline())


def make_loader(options):
    import torch

    data = torch.utils.data.TensorDataset(torch.randn(options.steps * 4, 16))
    return torch.utils.data.DataLoader(
        data,
        batch_size=4,
        num_workers=1,
        persistent_workers=True,
        multiprocessing_context=options.workers,
    )


def introduce(options, rank, early, loader):
    if options.title:
        import setproctitle

        setproctitle.setproctitle(f"TRAINER::Worker_{rank}")
    say(f"rank{rank}", os.getpid())
    say(f"worker{rank}", early[1])
    say(f"worker{rank}", loader._iterator._workers[0].pid)


def finish(options):
    if options.hang:
        say("hung", os.getpid())
        time.sleep(3600)


def train(options, rank, early, wrap, synchronize=lambda model: None):
    import torch

    model = wrap(torch.nn.Linear(16, 16))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = make_loader(options)
    for (batch,) in loader:
        augment(options, rank)
        model(batch).sum().backward()
        synchronize(model)
        optimizer.step()
    introduce(options, rank, early, loader)
    finish(options)


def train_on_gloo(options, **how):
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    early = start_early_worker()
    dist.init_process_group("gloo", **how)
    rank = dist.get_rank()
    # Each rank is rank 0 of its own group, and uses that first.
    own = [dist.new_group([member]) for member in range(RANKS)][rank]
    dist.barrier(own)
    train(options, rank, early, DistributedDataParallel)
    dist.destroy_process_group()


def spawned(rank, options):
    if options.init:
        train_on_gloo(options, init_method=options.init, rank=rank, world_size=RANKS)
    else:
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=options.port)
        train_on_gloo(options, rank=rank, world_size=RANKS)


def by_spawn(options):
    import torch.multiprocessing

    torch.multiprocessing.start_processes(spawned, (options,), RANKS, start_method=options.start)


def by_variables(options):
    train_on_gloo(options)


def by_accelerate(options):
    from accelerate import Accelerator

    early = start_early_worker()
    accelerator = Accelerator(cpu=True)
    train(options, accelerator.process_index, early, accelerator.prepare)


def by_mpi(options):
    early = start_early_worker()
    from mpi4py import MPI

    def synchronize(model):
        for parameter in model.parameters():
            MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, parameter.grad.numpy())

    train(options, MPI.COMM_WORLD.rank, early, lambda model: model, synchronize)


def by_lightning(options):
    import lightning
    import torch

    early = start_early_worker()

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(16, 16)

        def train_dataloader(self):
            self.loader = make_loader(options)
            return self.loader

        def training_step(self, batch, _):
            augment(options, self.global_rank)
            return self.layer(batch[0]).sum()

        def on_train_epoch_end(self):
            introduce(options, self.global_rank, early, self.loader)
            finish(options)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(
        accelerator="cpu",
        devices=RANKS,
        strategy="ddp",
        max_epochs=1,
        use_distributed_sampler=False,
        **quiet,
    ).fit(Module())


def by_ray(options):
    import ray

    @ray.remote(num_cpus=1)
    class Actor:
        def train(self, rank):
            """With the variables that Ray Train sets."""
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=options.port)
            train_on_gloo(options)

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(
        num_cpus=RANKS,
        include_dashboard=False,
        object_store_memory=100_000_000,
        _node_ip_address="127.0.0.1",
    )
    actors = [Actor.remote() for _ in range(RANKS)]
    ray.get([actor.train.remote(rank) for rank, actor in enumerate(actors)])
    ray.shutdown()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("how", help="spawn, variables, accelerate, mpi, lightning or ray")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--delay", type=int, default=10, help="turns of the last rank's loop")
    parser.add_argument("--port", default="29500")
    parser.add_argument("--init", help="an init_method for spawned ranks, in place of variables")
    parser.add_argument("--start", default="spawn", help="how ranks are started")
    parser.add_argument("--workers", default="fork", help="how DataLoader workers are started")
    parser.add_argument("--title", action="store_true", help="call setproctitle")
    parser.add_argument("--hang", action="store_true")
    options = parser.parse_args()
    say("main", os.getpid())
    getattr(sys.modules[__name__], f"by_{options.how}")(options)


if __name__ == "__main__":
    main()
