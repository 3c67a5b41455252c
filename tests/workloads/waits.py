"""Waits and fails in known ways. The arguments are the scene and a directory to work in."""

import contextlib
import fcntl
import os
import select
import socket
import sys
import time


def keep_waiting(pid):
    """Returns once that process has been asleep for 0.2 s on end."""
    asleep = 0
    while asleep < 10:
        time.sleep(0.02)
        with open(f"/proc/{pid}/stat") as stat:
            asleep = asleep + 1 if stat.read().rpartition(")")[2].split()[0] == "S" else 0


def sleeps():
    """One call that sleeps on each of a pipe, a path and a socket, among many that do not."""
    for _ in range(2000):
        os.getppid()
    os.mkfifo("fifo")
    server = socket.create_server(("127.0.0.1", 0))
    if os.fork() == 0:
        keep_waiting(os.getppid())
        with open("fifo", "w") as fifo:
            keep_waiting(os.getppid())
            fifo.write("x")
        keep_waiting(os.getppid())
        server.accept()[0].send(b"x")
        os._exit(0)
    with open("fifo") as fifo:
        fifo.read(1)
    with socket.create_connection(server.getsockname()) as client:
        client.recv(1)
    print("port", server.getsockname()[1])
    os.wait()


def works():
    """Writes for at least half a second of CPU time, and until its input has a line or ends."""
    with open("data", "wb", buffering=0) as data:
        while time.thread_time() < 0.5 or not select.select([0], [], [], 0)[0]:
            data.seek(0)
            data.write(bytes(4 << 20))
    with open("/proc/thread-self/io") as counts:
        print("written", dict(line.split(": ") for line in counts)["wchar"].strip())


def retries():
    """Three attempts in vain, over and over."""
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    with open("lock", "w") as held, open("lock", "w") as wanted:
        fcntl.flock(held, fcntl.LOCK_EX)
        print("port", closed.getsockname()[1], flush=True)
        while True:
            os.path.exists("flag")
            time.sleep(0.15)
            with contextlib.suppress(OSError):
                fcntl.flock(wanted, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.02)
            with contextlib.suppress(OSError):
                socket.create_connection(closed.getsockname())


os.chdir(sys.argv[2])
globals()[sys.argv[1]]()
