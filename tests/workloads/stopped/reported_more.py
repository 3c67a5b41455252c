"""A second set of jobs that re-create the causes of public bug reports."""

import atexit
import concurrent.futures
import multiprocessing
import queue
import struct
import subprocess
import sys
import threading
import time

import job
from job import begin, rank, train
from kinds import spawn

SERVICE = """
import socket, time
def reach_backend():
    while True:
        try:
            return socket.create_connection(("127.0.0.1", 8443))
        except OSError:
            time.sleep(1)
reach_backend()
"""


def train_on_own_share():
    job.Trainer().run(20 + 5 * (rank() == 0))


def fewer_utterances():
    spawn(train_on_own_share)


def load_picture():
    raise OSError("image file is truncated (12 bytes not processed)")


def train_on_pictures():
    train(item=load_picture, on=1, workers=1)


def spawned_loader():
    spawn(train_on_pictures)


def error_while_handling():
    def read_chunk():
        struct.unpack(">I", b"")

    def load_png():
        try:
            read_chunk()
        except struct.error:
            raise OSError("image file is truncated")  # noqa: B904

    train(item=load_png, workers=2)


def dead_enqueuer():
    def enqueue():
        assert not threading.current_thread().name, "bad coordinate"

    def collect():
        results.put(tiles.get())

    tiles, results = queue.Queue(), queue.Queue()
    for function in (collect, enqueue):
        threading.Thread(target=function).start()
    begin()
    results.get()


def prefetcher_shutdown():
    def prefetch():
        while len(buffer) >= 2:
            time.sleep(0.001)

    def shut_down():
        thread.join()

    buffer = [0, 1]
    thread = threading.Thread(target=prefetch)
    thread.start()
    train(shut_down)


def stuck_exit_hook():
    def finish_run():
        begin()
        while service.poll() is None:
            time.sleep(0.1)

    service = subprocess.Popen(["sleep", "999"])
    atexit.register(finish_run)
    train(steps=40)


def broken_video():
    def probe_video():
        subprocess.Popen(["sh", "-c", "exec yes broken >&2"], stderr=subprocess.PIPE).wait()

    train(item=probe_video, on=1, workers=1)


def chatty_trainer():
    def log_step():
        print("loss " * 20_000, flush=True)

    train(log_step)


def captured_output():
    process = subprocess.Popen([sys.executable, __file__, "chatty_trainer"], stdout=subprocess.PIPE)
    process.stdout.readline()
    begin()
    process.wait()


def tracker_service():
    def init_tracker():
        subprocess.Popen([sys.executable, "-c", SERVICE], stdout=subprocess.PIPE).stdout.read()

    job.join()
    begin()
    if rank() == 0:
        init_tracker()
    job.Trainer().run()


def tracker_time_out():
    def init_tracker():
        if not threading.Event().wait(12):
            raise TimeoutError("Error communicating with the tracker's process")

    train(init_tracker, on=1)


def nested_submit():
    def submit_job():
        return executor.submit(print).result()

    executor = concurrent.futures.ThreadPoolExecutor(1)
    train(lambda: executor.submit(submit_job).result(), on=0)


def lock_taken_twice():
    def launch_task(depth=1):
        with lock:
            if depth:
                launch_task(0)

    lock = threading.Lock()
    train(launch_task)


def both_send():
    def exchange():
        import torch
        import torch.distributed as dist

        dist.send(torch.zeros(1 << 20), 1 - rank())
        dist.recv(torch.zeros(1 << 20), 1 - rank())

    train(exchange)


def group_on_one():
    def make_group():
        import torch.distributed as dist

        dist.new_group([0, 1], backend="gloo")

    train(make_group, on=1)


def convert():
    import torch

    torch.randn(1 << 20, dtype=torch.float64).float()


def openmp_after_fork():
    import torch

    torch.set_num_threads(2)
    convert()
    process = multiprocessing.Process(target=convert)
    process.start()
    begin()
    process.join()


def background_generator():
    def generate(connection):
        while connection.recv():
            convert()
            connection.send(0)

    import torch

    torch.set_num_threads(2)
    convert()
    own, other = multiprocessing.Pipe()
    multiprocessing.Process(target=generate, args=(other,)).start()
    own.send(True)
    begin()
    own.recv()


def pool_after_fork():
    import torch

    torch.set_num_threads(2)
    convert()
    begin()
    multiprocessing.Pool(2).apply_async(convert).get()


def growing_memory():
    import torch

    trainer, kept = job.Trainer(), []
    begin()
    while True:
        trainer.step()
        kept.append(torch.ones(1 << 20 if rank() == 1 else 1))
        time.sleep(0.03)


def batch_too_large():
    def make_batch():
        import torch

        return torch.ones(1 << 30)

    train(make_batch)


if __name__ == "__main__":
    job.main(globals())
