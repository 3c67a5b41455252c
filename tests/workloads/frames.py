"""Goes down through every kind of Python frame, prints the traceback there, and acts on that line.

    frames.py ACTION [LIBRARY]

It first waits for a line, so that a test can see its probes go live.
"""

import asyncio
import ctypes
import gc
import itertools
import json
import os
import select
import sys
import threading
import time
import traceback


def report():
    """Prints the caller's frames, innermost first. Returns 0."""
    frames = [[f.name, f.filename, f.lineno] for f in traceback.extract_stack()[-2::-1]]
    print("frames", json.dumps(frames), flush=True)
    return 0


def block():
    os.read(report(), 1)


def spin():
    ctypes.CDLL(None).pthread_spin_lock(ctypes.byref(ctypes.c_int(report() + HELD_SPINLOCK)))


def doze_and_spin():
    """Sleeps again and again, until a line comes."""
    for first in itertools.chain([True], itertools.repeat(False)):
        if select.select([0], [], [], 0.05 + (first and report()))[0]:
            spin()


def hog_gil():
    def hog():
        while True:
            pass

    sys.setswitchinterval(0.2)
    threading.Thread(target=hog, daemon=True).start()
    while True:
        time.sleep(0.001)


def allocate():
    LIBRARY.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(report() + 64))


def crash():
    ctypes.memset(report(), 1, 1)


def deep(levels=300):
    return deep(levels - 1) if levels else block()


def generated():
    """Each code object is freed at once, and the next is likely to take its address."""
    for number in range(5):
        source = "\n" * number + "allocate()"
        exec(compile(source, f"made{number}.py", "exec"))


def corrupt():
    """Fills its caller's code object with noise, while the caller waits."""
    code = sys._getframe(1).f_code
    ctypes.memset(id(code) + 16, 0xA5, type(code).__basicsize__ - 16)
    print("frames []", flush=True)
    os.read(0, 1)


def collect():
    """Prints the generation of each collection, as Python itself reports them."""
    seen = []
    gc.callbacks.append(lambda phase, info: phase == "stop" and seen.append(info["generation"]))
    for generation in (0, 1, 2, 1):
        gc.collect(generation)
    gc.enable()
    kept = [[] for _ in range(50_000)]
    gc.disable()
    print("generations", json.dumps(seen), len(kept), flush=True)
    os._exit(0)


def contend():
    """Sleeps again and again while another thread holds the GIL."""

    def hog():
        while True:
            pass

    threading.Thread(target=hog, daemon=True).start()
    for _ in range(20):
        time.sleep(0.001)


class Größe:
    def __init__(self, action):
        self.result = list(map(lambda _: action(), [1]))  # noqa: C417


def 生成(action):
    yield Größe(
        action,
    )


async def coroutine(action):
    try:
        raise KeyError
    except KeyError:
        return [item.result for item in 生成(action)]


def main():
    gc.disable()
    print("ready", os.getpid(), flush=True)
    os.read(0, 1)
    action = globals()[sys.argv[1]]
    thread = threading.Thread(target=lambda: asyncio.run(coroutine(action)))
    if os.environ.get("IN_THREAD"):
        thread.start()
        thread.join()
    else:
        asyncio.run(coroutine(action))


HELD_SPINLOCK = 0 if os.uname().machine == "x86_64" else 1
LIBRARY = ctypes.CDLL(sys.argv[2]) if len(sys.argv) > 2 else None
main()
