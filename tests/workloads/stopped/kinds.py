"""One job of each kind of hang and death. The rules were developed on these."""

import ctypes
import datetime
import fcntl
import mmap
import os
import pty
import queue
import resource
import select
import socket
import subprocess
import sys
import threading
import time

import job
from job import begin, rank, train

CACHE_LOCK = threading.Lock()


def look_up():
    return {"label_0": 0}["label_7"]


def exception():
    train(look_up, on=1)


def recorded():
    from torch.distributed.elastic.multiprocessing.errors import record

    record(exception)()


def as_rank(number, function):
    os.environ.update(RANK=str(number), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1")
    os.environ.setdefault("MASTER_PORT", "29500")
    function()


def spawn(function):
    import torch

    torch.multiprocessing.spawn(as_rank, (function,), nprocs=2)


def spawned():
    spawn(exception)


def in_worker():
    train(item=look_up, on=1, workers=1)


def hooked():
    sys.excepthook = lambda *_: os._exit(3)
    exception()


def throw():
    ctypes.CDLL("libstdc++.so.6")._ZSt20__throw_out_of_rangePKc(b"shard 9 of 8")


def terminate():
    train(throw, on=1)


def save_checkpoints():
    import torch

    for number in range(100):
        torch.save(torch.zeros(1 << 20), f"small/step-{number}.pt")


def disk_full():
    train(save_checkpoints, on=0)


def open_shards():
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
    os.makedirs("shards", exist_ok=True)
    for number in range(1000):
        os.open(f"shards/{number}.bin", os.O_CREAT)
        time.sleep(0.025)


def descriptors():
    begin()
    open_shards()


def read_tokens():
    with open("tokens.bin", "w+b") as file:
        file.truncate(1 << 20)
        tokens = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        return tokens[1 << 19]


def mapped_file():
    begin()
    read_tokens()


def read_labels():
    with open("mount/labels.txt", "w") as file:
        file.write("cat")


def with_mount(signal):
    os.makedirs("backing")
    os.makedirs("mount")
    command = "bindfs", "bindfs", "-f", "backing", "mount"
    server = job.outsider(f"import os; print(os.getpid(), flush=True); os.execlp{command}")
    while not os.path.ismount("mount"):
        time.sleep(0.01)
    os.kill(int(server), signal)
    time.sleep(0.2)
    begin()
    read_labels()


def dead_mount():
    with_mount(9)


def hung_mount():
    with_mount(19)


class Annotations:
    def __init__(self):
        self.records = [{"id": number, "text": f"caption {number}"} for number in range(1_200_000)]

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        import torch

        start = index * 8000 % len(self.records)
        return (
            torch.randn(16, 128)
            + sum(len(record["text"]) for record in self.records[start : start + 8000]) / 1e6
        )


def copy_on_write():
    import torch

    trainer, rows = job.Trainer(), Annotations()
    begin()
    for batch in torch.utils.data.DataLoader(rows, None, shuffle=True, num_workers=6):
        trainer.step(batch)
        time.sleep(0.02)


def endless():
    trainer = job.Trainer().run()
    open(f"running-{rank()}", "w").close()
    while True:
        trainer.step()
        time.sleep(0.02)


def closed_terminal():
    shell, terminal = pty.fork()
    if not shell:
        os.execlp("bash", "bash", "--norc", "-i")
    launcher = f"{sys.executable} -m torch.distributed.run --master-addr=127.0.0.1"
    os.write(terminal, f"nohup {launcher} --nproc-per-node=2 {__file__} endless &\n".encode())
    while not (os.path.exists("running-0") and os.path.exists("running-1")):
        if select.select([terminal], [], [], 0.1)[0]:
            os.read(terminal, 4096)
    begin()
    os.close(terminal)
    time.sleep(3)


def ray_actors():
    import ray

    @ray.remote(num_cpus=1)
    def work(number):
        as_rank(number, train)

    sys.path.insert(0, os.path.dirname(__file__))
    os.environ["PYTHONPATH"] += os.pathsep + os.path.dirname(__file__)
    ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    ray.get([work.remote(number) for number in range(2)])
    begin()
    ray.shutdown()


def decode():
    with CACHE_LOCK:
        pass


def fork_held_lock():
    def refresh():
        with CACHE_LOCK:
            held.set()
            forked.wait()

    held, forked = threading.Event(), threading.Event()
    trainer = job.Trainer()
    if rank() == 1:
        threading.Thread(target=refresh).start()
        held.wait()
    import torch

    batches = iter(torch.utils.data.DataLoader(job.Rows(decode, 99), None, num_workers=1))
    forked.set()
    for batch in batches:
        trainer.step(batch)


def upload():
    command = ["setsid", "--fork", sys.executable, "-c", job.SILENT_SERVER]
    port = subprocess.Popen(command, stdout=subprocess.PIPE).stdout.readline()
    socket.create_connection(("127.0.0.1", int(port))).recv(1)


def all_on_socket():
    train(upload)


def wait_for_dataset():
    while not os.path.exists("dataset.done"):
        time.sleep(0.5)


def before_rendezvous():
    import torch  # noqa: F401

    begin()
    if rank() == 1:
        wait_for_dataset()
    train()


def join_on_own_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        os.environ["MASTER_PORT"] = str(free.getsockname()[1])
    begin()
    job.join()


def port_per_rank():
    spawn(join_on_own_port)


def save_checkpoint():
    import torch.distributed as dist

    dist.barrier()


def barrier_on_one():
    train(save_checkpoint, on=0)


def tokenize():
    return [word for word in map(str, range(1 << 40)) if not word[::-1]]


def slow_preparation():
    import torch.distributed as dist

    job.join(timeout=datetime.timedelta(seconds=6))
    job.Trainer().run()
    begin()
    if rank() == 0:
        tokenize()
    dist.barrier()


def spin(flag=()):
    while not flag:
        pass


def spinning():
    train(spin, on=1)


def poll():
    while True:
        os.sched_yield()


def yielding():
    train(poll)


def hold_gil():
    ctypes.PyDLL(None).pause()


def gil():
    train(lambda: (threading.Thread(target=hold_gil).start(), time.sleep(0.1)))


def lock_cache():
    with open("cache.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)


def hold_cache():
    job.outsider(job.HOLD_LOCK, "cache.lock")


def lock_file():
    hold_cache()
    begin()
    lock_cache()


def lock_in_training():
    hold_cache()
    train(lock_cache)


def read_frames():
    return subprocess.Popen(["sleep", "999"], stdout=subprocess.PIPE).stdout.read()


def pipe():
    begin()
    read_frames()


def dead_thread():
    batches = queue.Queue()
    threading.Thread(target=lambda: batches.put(look_up())).start()
    begin()
    batches.get()


if __name__ == "__main__":
    job.main(globals())
