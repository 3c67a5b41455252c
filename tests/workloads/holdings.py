"""Holds a known amount of memory, threads and descriptors, and waits for a peer on loopback."""

import os
import resource
import socket
import sys
import threading
import time


def answer_late(listener):
    connection, _ = listener.accept()
    while connection.recv(1):
        time.sleep(0.01)
        connection.send(b"x")


resource.setrlimit(resource.RLIMIT_NOFILE, (777, 777))
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
listener = socket.create_server((sys.argv[1], 0), family=family)
threading.Thread(target=answer_late, args=(listener,), daemon=True).start()
client = socket.create_connection(listener.getsockname()[:2])
memory = b"x" * (64 << 20)
descriptors = [os.open(os.devnull, os.O_RDONLY) for _ in range(100)]
print("port", listener.getsockname()[1], flush=True)
os.read(0, 1)
for timeout in (None, 60):
    client.settimeout(timeout)
    client.send(b"x")
    client.recv(1)
print("answered", flush=True)
os.read(0, 1)
