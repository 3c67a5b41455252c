"""Jobs that re-create the causes of public bug reports, which their benchmark cites."""

import asyncio
import ctypes
import fcntl
import logging
import multiprocessing
import os
import pty
import queue
import re
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.request

import job
from job import begin, rank, train


def backtracking():
    def parse_answer():
        return re.match(r"(\s*\w+\s*)*</answer>", "the answer is " + "a" * 60 + "!")

    train(parse_answer, on=1)


def no_shards():
    def documents(paths):
        while True:
            for path in paths:
                yield from open(path)  # noqa: SIM115

    train(lambda: next(documents([])), on=1)


def request():
    def fetch_weights():
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/weights").read()

    port = job.silent_port()
    train(fetch_weights, on=0)


def async_request():
    async def ask():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"POST /generate HTTP/1.1\r\n\r\n")
        return await reader.readline()

    def collect_rollouts():
        return asyncio.run(ask())

    port = job.silent_port()
    train(collect_rollouts)


def dataset_lock():
    def load_dataset():
        with open("builder.lock", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)

    job.outsider(job.HOLD_LOCK, "builder.lock")
    job.join()
    begin()
    load_dataset()


def polled_lock():
    def load_metric():
        from filelock import FileLock

        with FileLock("metric.lock"):
            pass

    job.outsider(job.HOLD_LOCK, "metric.lock")
    train(load_metric, on=1)


def soft_lock():
    def download_model():
        while True:
            try:
                return os.open("model.lock", os.O_CREAT | os.O_EXCL)
            except FileExistsError:
                time.sleep(0.05)

    import torch  # noqa: F401

    open("model.lock", "w").close()
    begin()
    download_model()


def build_baton():
    def load_kernels():
        baton = FileBaton("build.lock")
        if not baton.try_acquire():
            baton.wait()

    from torch.utils.file_baton import FileBaton

    open("build.lock", "w").close()
    job.join()
    begin()
    load_kernels()


def world_too_large():
    def set_up():
        job.join(init_method="tcp://127.0.0.1:23456", rank=rank(), world_size=4)

    import torch  # noqa: F401

    os.environ.pop("TORCHELASTIC_USE_AGENT_STORE")
    begin()
    set_up()


def wrong_master():
    import torch  # noqa: F401

    begin()
    job.join(init_method="tcp://127.0.0.1:23456", rank=1, world_size=2)


def uneven_inputs():
    def end_epoch():
        import torch.distributed as dist

        dist.barrier()

    job.Trainer().run(20 + rank())
    begin()
    end_epoch()


def early_stop():
    def write_results():
        results.get()

    results, trainer = queue.Queue(), job.Trainer()
    for step in range(100):
        trainer.step()
        if rank() == 0 and step == 20:
            break
    begin()
    write_results()


def skipped_backward():
    def finish():
        import torch.distributed as dist

        dist.barrier()

    trainer = job.Trainer()
    for step in range(30):
        if not (rank() == 1 and step == 12):
            trainer.step()
    begin()
    finish()


def unfinished_tasks():
    def flush_results():
        results = queue.Queue()
        results.put("stale")
        results.join()

    train(flush_results)


def partial_line():
    def follow_output():
        command = ["sh", "-c", "printf '10%%\\r'; exec sleep 999"]
        subprocess.Popen(command, stdout=subprocess.PIPE).stdout.readline()

    train(follow_output, on=0)


def unread_stderr():
    def encode_video():
        subprocess.Popen(["sh", "-c", "exec yes warning >&2"], stderr=subprocess.PIPE).wait()

    train(encode_video, on=0)


def full_pipes():
    def write_frames():
        encoder = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        while True:
            encoder.stdin.write(bytes(1 << 16))

    train(write_frames)


def logging_lock():
    class Forwarder(logging.Handler):
        def emit(self, _):
            with lock:
                pass

    def log_sample():
        logging.getLogger("data").warning("a sample is short")

    def hold():
        with lock:
            held.set()
            time.sleep(8)

    lock, held = threading.Lock(), threading.Event()
    import torch

    trainer = job.Trainer()
    logging.getLogger("data").addHandler(Forwarder())
    threading.Thread(target=hold, daemon=True).start()
    held.wait()
    for batch in torch.utils.data.DataLoader(job.Rows(log_sample, 99), None, num_workers=2):
        trainer.step(batch)


def endless_decoder():
    def read_image():
        mutex = ctypes.create_string_buffer(64)
        for _ in range(2):
            ctypes.CDLL(None).pthread_mutex_lock(mutex)

    train(item=read_image, on=0, workers=2)


def featurize(number):
    if number == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return job.compute(0.3) and number


def killed_pool_worker():
    def featurize_all():
        with multiprocessing.Pool(2) as pool:
            pool.map(featurize, range(8), 1)

    begin()
    featurize_all()


def dead_prefetcher():
    def decode_batch():
        struct.unpack(">I", b"\0")

    def next_batch():
        batches = queue.Queue()
        threading.Thread(target=lambda: batches.put(decode_batch()), daemon=True).start()
        return batches.get()

    train(next_batch, on=1)


def hang_at_exit():
    def check_loss():
        raise ValueError("the loss is nan")

    threading.Thread(target=queue.Queue().get).start()
    train(check_loss)


def prompt():
    def log_in():
        os.dup2(pty.openpty()[1], 0)
        input("Enter your choice: ")

    job.join()
    begin()
    if rank() == 0:
        log_in()
    job.Trainer().run()


def tracker_start():
    def start_tracker():
        while not answered.wait(0.25):
            print("Waiting for the tracker...", file=sys.stderr)

    answered = threading.Event()
    job.join()
    begin()
    if rank() == 0:
        start_tracker()
    job.Trainer().run()


def gather_on_one():
    def log_gradients():
        import torch
        import torch.distributed as dist

        dist.all_gather([torch.zeros(4), torch.zeros(4)], torch.zeros(4))

    train(log_gradients, on=0)


def shared_memory():
    import torch

    class Images(job.Rows):
        def __getitem__(self, index):
            return torch.zeros(1 << 22 if index > 20 else 2048)

    trainer = job.Trainer()
    begin()
    for _ in torch.utils.data.DataLoader(Images(None, 99), None, num_workers=2):
        trainer.step()


def kept_batches():
    import torch

    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    trainer, kept = job.Trainer(), []
    begin()
    for batch in torch.utils.data.DataLoader(job.Rows(None, 999), None, num_workers=2):
        trainer.step(batch)
        kept.append(batch)


def address_in_use():
    def set_up():
        job.join(init_method="tcp://127.0.0.1:23456", rank=0, world_size=1)

    with socket.create_server(("", 23456), family=socket.AF_INET6, dualstack_ipv6=True):
        begin()
        set_up()


def index_too_large():
    def build_index():
        import numpy

        for number in range(99):
            numpy.save(f"small/index-{number}.npy", numpy.zeros(1 << 19))

    job.join()
    begin()
    if rank() == 0:
        build_index()
    job.Trainer().run()


def unequal_sizes():
    def reduce_metrics():
        import torch
        import torch.distributed as dist

        dist.all_reduce(torch.zeros(8 + 800 * rank()))

    train(reduce_metrics)


def unused_parameters():
    import torch

    class Heads(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.used, self.unused = torch.nn.Linear(128, 8), torch.nn.Linear(128, 8)

        def forward(self, rows):
            return self.used(rows)

    trainer = job.Trainer(Heads())
    begin()
    trainer.run()


def truncated_image():
    def load_image():
        try:
            struct.unpack(">I", b"\0")
        except struct.error:
            raise OSError("image file is truncated") from None

    train(item=load_image, on=1, workers=2)


def missing_file():
    def read_annotation():
        open("labels/P0706.txt").close()

    train(item=read_annotation, workers=1)


def worker_segfault():
    def resize():
        ctypes.string_at(8)

    train(item=resize, on=1, workers=2)


def rewritten_samples():
    def load_subvolume():
        import torch

        torch.save(torch.zeros(999), "sample.pt")
        shutil.copy(os.devnull, "sample.pt")
        torch.load("sample.pt")

    train(item=load_subvolume, on=1, workers=1)


if __name__ == "__main__":
    job.main(globals())
