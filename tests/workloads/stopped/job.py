"""What the jobs here share. Each is a function, which the first argument names."""

import json
import os
import socket
import subprocess
import sys

TROUBLED_STEP = 20
HOLD_LOCK = """
import fcntl, sys, time
file = open(sys.argv[1], "w")
fcntl.flock(file, fcntl.LOCK_SH)
print(flush=True)
time.sleep(999)
"""
SILENT_SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
clients = []
while True:
    clients.append(server.accept())
"""


def main(functions):
    functions[sys.argv[1]]()


def rank():
    return int(os.environ.get("RANK", 0))


def begin():
    """Tells whoever runs the job that its trouble, or its quiet phase, begins."""
    os.write(1, b"trouble begins\n")


def outsider(code, *arguments):
    """Has Python code run outside the job and its trace. Returns the first line that it prints."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("outside.sock")
        connection.sendall(json.dumps([code, *arguments]).encode())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().readline().strip()


def serve_outside():
    """Becomes the other arguments' command, and leaves a process behind that starts outsiders."""
    server = socket.create_server("outside.sock", family=socket.AF_UNIX)
    if os.fork():
        os.wait()
        os.execvp(sys.argv[1], sys.argv[1:])
    if os.fork():  # so that it is no child of the command
        os._exit(0)
    while True:
        with server.accept()[0] as connection:
            words = json.load(connection.makefile())
            subprocess.Popen([sys.executable, "-c", *words], stdout=connection)


def silent_port():
    return int(outsider(SILENT_SERVER))


def join(**options):
    import torch.distributed as dist

    dist.init_process_group("gloo", **options)


class Rows:
    def __init__(self, item, batches):
        self.item, self.batches = item, batches

    def __len__(self):
        return self.batches

    def __getitem__(self, index):
        import torch

        if self.item and index == TROUBLED_STEP:
            begin()
            self.item()
        return torch.randn(16, 128)


class Trainer:
    def __init__(self, model=None, **options):
        import torch
        import torch.distributed as dist

        if "RANK" in os.environ and not dist.is_initialized():
            join()
        layers = torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 8)
        self.module = self.model = model or torch.nn.Sequential(*layers)
        if dist.is_initialized():
            self.model = torch.nn.parallel.DistributedDataParallel(self.module, **options)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.01)

    def step(self, rows=None):
        import torch

        self.model(torch.randn(16, 128) if rows is None else rows).square().mean().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def run(self, steps=TROUBLED_STEP):
        for _ in range(steps):
            self.step()
        return self


def train(trouble=None, *, on=None, item=None, workers=0, steps=200):
    """Calls `trouble` after one step, and `item` for one batch, on rank `on` or on all."""
    import torch

    trainer, is_mine = Trainer(), on in (None, rank())
    rows = Rows(item if is_mine else None, steps)
    for step, batch in enumerate(torch.utils.data.DataLoader(rows, None, num_workers=workers)):
        trainer.step(batch)
        if trouble and is_mine and step == TROUBLED_STEP:
            begin()
            trouble()
    return trainer


def compute(seconds):
    """Python code that gets somewhere."""
    import time

    end, counts = time.monotonic() + seconds, {}
    while time.monotonic() < end:
        for word in f"{time.monotonic_ns()} of {len(counts)} words".split():
            counts[word[-3:]] = counts.get(word[-3:], 0) + 1
    return counts


if __name__ == "__main__":
    serve_outside()
