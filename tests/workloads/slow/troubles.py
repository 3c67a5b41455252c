"""Things that make a job slow. Each takes an amount, in ms unless it says otherwise."""

import concurrent.futures
import copy
import functools
import gc
import http.server
import itertools
import json
import mmap
import os
import random
import re
import socket
import subprocess
import time
import urllib.request
import zlib

KEPT = []
MODEL = []  # the job's own, and then a batch for it
TEXT = "the quick brown fox, jumping over 13 lazy dogs " * 40
SHAPES = itertools.count(2)
FILE_BYTES = 64 << 20


def during(ms, clock=time.thread_time):
    """Yields for this much CPU time, so that the strength is the same on any machine."""
    end = clock() + ms / 1e3
    while clock() < end:
        yield


def augment(ms):
    for _ in during(ms):
        total = 0
        for i in range(3000):
            total += i * i % 7


def tokenize(ms):
    for _ in during(ms):
        [word.lower() for word in re.findall(r"\w+|\S", TEXT)]


def summarize(ms):
    for _ in during(ms):
        json.loads(json.dumps({f"layer{i}": [i / 3] * 20 for i in range(50)}))


def clone_config(ms):
    config = {"layers": [{"width": i, "tags": ["a", "b"]} for i in range(40)]}
    for _ in during(ms):
        copy.deepcopy(config)


def compress(ms):
    data = os.urandom(1 << 14)
    for _ in during(ms):
        zlib.compress(data, 9)


def percentiles(ms):
    import numpy

    values = numpy.random.default_rng(0).random(50_000)
    for _ in during(ms):
        numpy.percentile(values, [5, 50, 95])


def wait_for_flag(ms):
    for _ in range(4):
        time.sleep(ms / 4e3)


class SlowTracker(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(self.path[1:]) / 1e3)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@functools.cache
def tracker():
    """The port of a server in a process that ends with this one."""
    server = http.server.HTTPServer(("127.0.0.1", 0), SlowTracker)
    parent, server.timeout = os.getpid(), 0.2
    if os.fork() == 0:
        while os.getppid() == parent:
            server.handle_request()
        os._exit(0)
    return server.server_port


def post_metrics(ms):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"http://127.0.0.1:{tracker()}/{ms}").close()


def fetch_features(ms):
    with socket.create_connection(("127.0.0.1", tracker()), timeout=30) as peer:
        peer.sendall(f"GET /{ms} HTTP/1.0\r\n\r\n".encode())
        peer.recv(1024)


def sync_log(ms):
    with open(f"train-{os.getpid()}.log", "wb", buffering=0) as log:
        for _ in during(ms, time.monotonic):
            log.write(b"loss 0.1\n" * 20_000)
            os.fsync(log.fileno())


@functools.cache
def shard():
    file = os.open(f"shard-{os.getpid()}.bin", os.O_RDWR | os.O_CREAT)
    os.write(file, os.urandom(1 << 20) * (FILE_BYTES >> 20))
    os.fsync(file)
    return file


def read_shard(ms):
    for _ in during(ms, time.monotonic):
        start = random.randrange(16) << 22
        os.posix_fadvise(shard(), start, 4 << 20, os.POSIX_FADV_DONTNEED)
        os.preadv(shard(), [bytearray(1 << 20)], start)


def look_up_rows(ms):
    os.posix_fadvise(shard(), 0, 0, os.POSIX_FADV_DONTNEED)
    with mmap.mmap(shard(), FILE_BYTES, prot=mmap.PROT_READ) as rows:
        rows.madvise(mmap.MADV_RANDOM)
        for _ in during(ms, time.monotonic):
            rows[random.randrange(FILE_BYTES)]


def query_devices(ms):
    subprocess.run(["sleep", str(ms / 1e3)], check=True)


def render_plot(ms):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(augment, ms).result()


def free_memory(ms):
    for _ in during(ms):
        gc.collect()


def evaluate(ms):
    import torch

    with torch.no_grad():
        for _ in during(ms):
            MODEL[0](MODEL[1])


def spectral_norms(ms):
    import torch

    matrix = torch.randn(200, 200)
    for _ in during(ms):
        torch.linalg.svdvals(matrix)


def save_state(ms):
    import torch

    for _ in during(ms, time.monotonic):
        torch.save(MODEL[0].state_dict(), f"model-{os.getpid()}.pt")


@functools.cache
def compiled():
    import torch

    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1000
    return torch.compile(lambda x: torch.tanh(x) * 2 + x.mean(), backend="aot_eager", dynamic=False)


def rescale(_):
    import torch

    compiled()(torch.ones(next(SHAPES), 4, requires_grad=True))


@functools.cache
def jitted():
    import jax

    return jax.jit(lambda x: jax.numpy.tanh(x @ x.T).sum())


def score_batch(_):
    import numpy

    jitted()(numpy.ones((next(SHAPES), 8), "float32")).block_until_ready()


def remember(mebibytes):
    KEPT.append(b"x" * int(mebibytes * (1 << 20)))


def open_shards(count):
    KEPT.extend(os.open(os.devnull, os.O_RDONLY) for _ in range(int(count)))
