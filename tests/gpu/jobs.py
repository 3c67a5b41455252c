"""The jobs of the GPU checks: `jobs.py NAME`. Each ends by printing what it measured itself."""

import json
import os
import statistics
import sys
import time

import torch
import torch.distributed as dist
from torch.cuda import profiler, synchronize


def pause(label):
    print(label, flush=True)
    sys.stdin.readline()


def gpu_seconds(launch):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    launch()
    end.record()
    synchronize()
    return start.elapsed_time(end) / 1000


def spinner():
    """A function that launches a kernel which spins for about that many seconds."""
    cycles = 100_000_000
    # The first run loads the kernel, and brings the GPU's clock up.
    seconds = min(gpu_seconds(lambda: torch.cuda._sleep(cycles)) for _ in range(3))
    return lambda wanted: torch.cuda._sleep(int(wanted * cycles / seconds))


def late_attach():
    matrix = torch.zeros(256, 256, device="cuda")
    matrix.add_(1).mm(matrix)
    synchronize()
    pause("ready")
    profiler.start()
    for _ in range(100):
        matrix.add_(1)
    profiler.stop()
    for _ in range(20):
        matrix.mm(matrix)
    synchronize()
    return {"additions": 100, "products": 20}


def nccl():
    # Without the first, older releases of PyTorch never ask whether a collective has started.
    os.environ.update(TORCH_NCCL_ENABLE_TIMING="1", NCCL_SOCKET_IFNAME="lo")
    device = torch.device("cuda", 0)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=device)
    small, spin = torch.zeros(1000, device=device), spinner()
    source, target = torch.empty(2, 1 << 30, dtype=torch.uint8, device=device)
    dist.all_reduce(small)
    synchronize()
    spin(2)
    dist.all_reduce(small)
    synchronize()
    # With one rank only a large copy lasts long enough for a poll to find it running.
    gathers, end = 0, time.monotonic() + 2
    while time.monotonic() < end:
        work = dist.all_gather_into_tensor(target, source, async_op=True)
        gathers += 1
        while not work.is_completed():
            time.sleep(0.0002)
    time.sleep(1.2)  # the watchdog's last poll
    dist.destroy_process_group()
    return {"gathers": gathers}


def long_kernel():
    spin, was_running = spinner(), []

    def launch():
        spin(4)
        was_running.append(not torch.cuda.current_stream().query())

    profiler.start()
    seconds = gpu_seconds(launch)
    profiler.stop()
    return {"seconds": seconds, "was_running": was_running[0]}


def full_queue():
    spin = spinner()
    profiler.start()
    spin(2)
    for _ in range(3000):
        spin(0.0002)
    profiler.stop()
    synchronize()
    return {"launches": 3001}


def graph():
    spin, captured = spinner(), torch.cuda.CUDAGraph()
    profiler.start()
    with torch.cuda.graph(captured):
        spin(0.05)
    seconds = gpu_seconds(lambda: [captured.replay() for _ in range(5)])
    profiler.stop()
    return {"replays": 5, "kernel_seconds": 0.05, "seconds": seconds}


def slowdown():
    """The step is bound by the host, which is the worst case for a tracer."""
    layers = [part for _ in range(8) for part in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    model, batch = torch.nn.Sequential(*layers).cuda(), torch.zeros(64, 256, device="cuda")

    def step():
        start = time.perf_counter()
        model.zero_grad()
        model(batch).sum().backward()
        synchronize()
        return time.perf_counter() - start

    def median_step():
        return statistics.median([step() for _ in range(220)][20:])

    seconds = {"alone": median_step()}
    pause("ready")
    seconds["traced"] = median_step()
    pause("traced")
    # CUPTI does not run on the lab's stand-in driver.
    host_only = [torch.profiler.ProfilerActivity.CPU] if "SIM_KERNEL_US" in os.environ else None
    with torch.profiler.profile(activities=host_only):
        seconds["profiled"] = median_step()
    return seconds


JOBS = [late_attach, nccl, long_kernel, full_queue, graph, slowdown]

if __name__ == "__main__":
    [job] = [job for job in JOBS if job.__name__ == sys.argv[1]]
    print("measured", json.dumps(job()), flush=True)
