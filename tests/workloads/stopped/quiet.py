"""Healthy jobs that make no step for a long time: they work, or they wait for a request."""

import asyncio
import concurrent.futures
import gzip
import hashlib
import http.server
import json
import multiprocessing
import os
import queue
import random
import socket
import subprocess
import sys
import threading
import urllib.request

import job
from job import begin, compute, rank, train

LONG = 99
STREAMING_SERVER = """
import socket, time
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
client, _ = server.accept()
client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
while True:
    client.sendall(bytes(50_000))
    time.sleep(0.05)
"""


def warm_model():
    import torch

    model = torch.nn.Linear(128, 8)
    for _ in range(20):
        model(torch.randn(4, 128))
    begin()


def serve():
    address = "127.0.0.1", 8000
    http.server.ThreadingHTTPServer(address, http.server.BaseHTTPRequestHandler).serve_forever()


def http_server():
    warm_model()
    serve()


def async_server():
    async def listen():
        await (await asyncio.start_server(lambda *_: None, "127.0.0.1", 8000)).serve_forever()

    warm_model()
    asyncio.run(listen())


def socket_server():
    warm_model()
    socket.create_server(("127.0.0.1", 8000)).accept()


def batching_server():
    threading.Thread(target=serve, daemon=True).start()
    warm_model()
    queue.Queue().get()


def parallel_server():
    import torch
    import torch.distributed as dist

    job.join()
    for _ in range(20):
        dist.broadcast(torch.zeros(8), 0)
    begin()
    if rank() == 0:
        socket.create_server(("127.0.0.1", 8000)).accept()
    dist.broadcast(torch.zeros(8), 0)


def server_after_training():
    train(serve)


def evaluate():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.Linear(2048, 8))
    with torch.no_grad():
        while True:
            model(torch.randn(64, 512))


def evaluation():
    train(evaluate)


def evaluation_on_one():
    train(evaluate, on=0)


def scoring_on_one():
    train(lambda: compute(LONG), on=1)


def tokenizing():
    job.join()
    begin()
    if rank() == 0:
        compute(LONG)
    train()


def compile_many():
    import torch

    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 9999
    function = torch.compile(lambda rows: (rows.sin() @ rows.T).softmax(1), dynamic=False)
    for size in range(8, 999):
        function(torch.randn(size, size))


def compiling():
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")
    train(compile_many)


def building():
    train(lambda: subprocess.run(["sh", "-c", "xz -9 < /dev/urandom > /dev/null"], check=True))


def save_shards():
    import torch

    while True:
        with open("shard.pt", "wb") as file:
            torch.save(torch.randn(1 << 22), file)
            os.fsync(file.fileno())


def checkpoint():
    train(save_shards, on=0)


def download():
    port = job.outsider(STREAMING_SERVER)
    begin()
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/") as answer:
        while answer.read(1 << 16):
            pass


def process_pool():
    train(lambda: multiprocessing.Pool(2).map(compute, [0.5] * 999))


def digest(_):
    return hashlib.sha256(os.urandom(1 << 24)).digest()


def thread_pool():
    train(lambda: list(concurrent.futures.ThreadPoolExecutor(2).map(digest, range(9999))))


def one_long_call():
    import torch

    train(lambda: torch.linalg.svd(torch.randn(9000, 9000)))


def filling_buffer():
    train(item=lambda: compute(LONG), workers=1)


def parse_records():
    line = json.dumps({"text": "word " * 50, "id": random.random()})
    with gzip.open("records.gz", "wt") as file:
        file.write(f"{line}\n" * 20_000)
    command = ["sh", "-c", "while :; do zcat records.gz; done"]
    for record in subprocess.Popen(command, stdout=subprocess.PIPE).stdout:
        json.loads(record)


def parsing():
    import torch  # noqa: F401

    begin()
    parse_records()


def interactive():
    import pty

    master, slave = pty.openpty()
    os.write(master, b"import job; _ = job.train(steps=30); job.begin()\n")
    folder = os.path.dirname(__file__)
    subprocess.run([sys.executable, "-iq"], stdin=slave, cwd=folder, check=True)


if __name__ == "__main__":
    job.main(globals())
