"""Ends by an exception in the way that its argument names. Prints the traceback that Python has."""

import ctypes
import json
import os
import sys
import threading
import time
import traceback

ENDING = sys.argv[1]


def tell(error):
    frames = traceback.extract_tb(error.__traceback__)
    print(json.dumps([[frame.name, frame.filename, frame.lineno] for frame in frames[::-1]]))
    sys.stdout.flush()


def read_config():
    open("/no/such/\N{SNOWMAN}.yaml").close()


def load(depth=2):
    if depth:
        return load(depth - 1)
    try:
        return read_config()
    except OSError as error:
        raise ValueError(os.environ.get("MESSAGE", "no config")) from error


def raise_and_catch(count):
    for _ in range(count):
        try:  # noqa: SIM105
            {}["missing"]
        except KeyError:
            pass


def corrupt():
    """The arguments, the context and the cause point nowhere."""
    error = ValueError("lost")
    sys.excepthook = lambda *_: os._exit(1)
    for offset, value in [(24, 1 << 46), (48, 24), (56, id(corrupt))]:
        ctypes.c_uint64.from_address(id(error) + offset).value = value
    raise error


def time_rounds():
    """A round is a second with 1,000 exceptions. Prints the seconds in them, and the work done."""
    print("ready", flush=True)
    for _ in sys.stdin:
        start, raising, work = time.perf_counter(), 0, 0
        for number in range(1, 1001):
            while (now := time.perf_counter()) < start + number / 1000:
                work += 1
            raise_and_catch(1)
            raising += time.perf_counter() - now
        print("took", raising, work, flush=True)


if ENDING == "rounds":
    time_rounds()
    sys.exit()
print("ready", flush=True)
sys.stdin.readline()
sys.excepthook = lambda _, error, __: tell(error)
threading.excepthook = lambda about: tell(about.exc_value)
if ENDING == "corrupt":
    corrupt()
if ENDING == "terminate":
    ctypes.CDLL("libstdc++.so.6")._ZSt20__throw_out_of_rangePKc(b"shard 9 of 8")
if ENDING == "storm":
    while not os.path.exists(sys.argv[2]):
        raise_and_catch(1000)
if ENDING == "thread":
    threading.Thread(target=load).start()
elif ENDING in ("survived", "handled", "caught"):
    try:
        load()
    except ValueError:
        if ENDING == "handled":
            sys.exit(2)
    sys.exit(ENDING == "caught")
else:
    load()
