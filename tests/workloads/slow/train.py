"""A training job under one of several frameworks, with a trouble or without."""

import os

import models
import plan as plans
import torch
import torch.distributed as dist

plan = plans.parse(("--framework", "torch"), ("--model", "dense"), ("--workers", 0), ("--ranks", 2))
options = plan.options
torch.set_num_threads(options.threads)


def loop(model, after_backward=lambda: None):
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for step, batch in enumerate(models.Rows(plan, options.steps).loader()):
        models.loss_of(model, batch).backward()
        after_backward()
        optimizer.step()
        optimizer.zero_grad()
        plan.at("step", step)


def with_torch():
    plan.start(0)
    loop(models.make(options.model))


def with_ddp(rank=None):
    given = {} if rank is None else {"rank": rank, "world_size": options.ranks}
    dist.init_process_group("gloo", **given)
    plan.start(dist.get_rank())
    loop(torch.nn.parallel.DistributedDataParallel(models.make(options.model)))
    dist.destroy_process_group()


def with_spawn():
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    torch.multiprocessing.spawn(with_ddp, nprocs=options.ranks)


def with_fsdp2():
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    plan.start(dist.get_rank())
    mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
    model = models.make(options.model)
    for layer in model.children():
        if list(layer.parameters()):
            fully_shard(layer, mesh=mesh)
    loop(fully_shard(model, mesh=mesh))
    dist.destroy_process_group()


def with_mpi():
    from mpi4py import MPI

    def average():
        for parameter in model.parameters():
            MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, parameter.grad.numpy())

    plan.start(MPI.COMM_WORLD.rank)
    model = models.make(options.model)
    loop(model, average)


def with_accelerate():
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True)
    plan.start(accelerator.process_index)
    model = models.make(options.model)
    rows = models.Rows(plan, options.steps * accelerator.num_processes)
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.AdamW(model.parameters()), rows.loader()
    )
    for step, batch in enumerate(loader):
        accelerator.backward(models.loss_of(model, batch))
        optimizer.step()
        optimizer.zero_grad()
        plan.at("step", step)
    accelerator.end_training()


def with_lightning():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = models.make(options.model)

        def setup(self, stage):
            plan.start(self.global_rank)

        def training_step(self, batch):
            return models.loss_of(self.model, batch)

        def on_train_batch_end(self, *_):
            plan.at("step", self.global_step)

        def validation_step(self, batch):
            self.log("loss", models.loss_of(self.model, batch), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    ddp = {"strategy": "ddp"} if options.ranks > 1 else {}
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=options.ranks,
        max_epochs=1,
        val_check_interval=0.25,
        use_distributed_sampler=False,
        **ddp,
    )
    trainer.fit(Task(), models.Rows(plan, options.steps).loader(), models.Rows(plan, 3).loader())


def with_trainer():
    import transformers

    class Task(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = models.make(options.model)

        def forward(self, rows, labels):
            return {"loss": models.loss_of(self.model, {"rows": rows, "labels": labels})}

    class Hook(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            plan.at("step", state.global_step)

    arguments = transformers.TrainingArguments(
        "output",
        use_cpu=True,
        num_train_epochs=1,
        per_device_train_batch_size=models.BATCH,
        per_device_eval_batch_size=models.BATCH,
        dataloader_num_workers=options.workers,
        eval_strategy="steps",
        eval_steps=20,
        save_steps=20,
        save_total_limit=1,
        logging_steps=10,
    )
    plan.start(arguments.process_index)
    rows = models.Rows(plan, options.steps * arguments.world_size)
    transformers.Trainer(
        Task(), arguments, rows.collate, rows, models.Rows(plan, 8), callbacks=[Hook()]
    ).train()


def with_pipeline():
    """The last stage, or that of --rank, has --amount layers, and the others have 4."""
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    dist.init_process_group("gloo")
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    is_large = not options.trouble and rank == options.rank
    plan.start(rank)
    part = torch.nn.Sequential(
        *(torch.nn.Linear(512, 512) for _ in range(int(options.amount) if is_large else 4))
    )
    stage = PipelineStage(part, rank, last + 1, torch.device("cpu"))
    schedule = Schedule1F1B(stage, 4, loss_fn=torch.nn.functional.mse_loss)
    optimizer = torch.optim.SGD(part.parameters(), 1e-3)
    for step in range(options.steps):
        rows = torch.randn(128, 512)
        schedule.step(*([rows] if rank == 0 else []), **({"target": rows} if rank == last else {}))
        optimizer.step()
        optimizer.zero_grad()
        plan.at("step", step)
    dist.destroy_process_group()


if __name__ == "__main__":
    globals()[f"with_{options.framework}"]()
