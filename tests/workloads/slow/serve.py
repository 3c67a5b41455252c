"""A model server that names each request, and is idle in between."""

import asyncio
import concurrent.futures
import time

import models
import plan as plans
import torch

plan = plans.parse(("--style", "loop"), ("--model", "conv"), ("--name", "request"))
options = plan.options
torch.set_num_threads(options.threads)
model = models.make(options.model).eval()


def handle(number):
    with torch.profiler.record_function(options.name), torch.inference_mode():
        model(torch.randn(models.BATCH, models.WIDTH))
        plan.at("step", number)


def in_loop():
    for number in range(options.steps):
        handle(number)
        time.sleep(0.01)


def in_threads():
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for number in range(options.steps):
            pool.submit(handle, number).result()
            time.sleep(0.005)


def in_coroutines():
    async def accept():
        for number in range(options.steps):
            await asyncio.sleep(0.005)
            handle(number)

    asyncio.run(accept())


plan.start(0)
globals()[f"in_{options.style}"]()
