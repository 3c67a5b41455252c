"""Waits and fails in known ways. The arguments are the scene and a directory to work in."""

import contextlib
import fcntl
import os
import socket
import sys
import time


def sleeps():
    """One call that sleeps on each of a pipe, a path and a socket, among many that do not."""
    for _ in range(2000):
        os.getppid()
    os.mkfifo("fifo")
    server = socket.create_server(("127.0.0.1", 0))
    if os.fork() == 0:
        time.sleep(0.2)
        with open("fifo", "w") as fifo:
            time.sleep(0.2)
            fifo.write("x")
        time.sleep(0.2)
        server.accept()[0].send(b"x")
        os._exit(0)
    with open("fifo") as fifo:
        fifo.read(1)
    with socket.create_connection(server.getsockname()) as client:
        client.recv(1)
    print("port", server.getsockname()[1])
    os.wait()


def works():
    with open("data", "wb", buffering=0) as data:
        while time.thread_time() < 0.5:
            data.seek(0)
            data.write(bytes(4 << 20))
    with open("/proc/thread-self/io") as counts:
        print("written", dict(line.split(": ") for line in counts)["wchar"].strip())


def retries():
    """Three attempts in vain, over and over, until a line comes."""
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
