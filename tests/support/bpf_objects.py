"""The BPF programs, maps and links that a process holds, and whether they still exist."""

import contextlib
import ctypes
import errno
import os
import re
from pathlib import Path

_SYS_BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
_GET_NEXT_ID = {"prog": 11, "map": 12, "link": 31}
_libc = ctypes.CDLL(None, use_errno=True)


def held_by(pid):
    """A set of (kind, id)."""
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            pairs = re.findall(r"^(prog|map|link)_id:\s+(\d+)", path.read_text(), re.MULTILINE)
            found |= {(kind, int(number)) for kind, number in pairs if int(number)}
    return found


def _exists(kind, number):
    attributes = (ctypes.c_uint32 * 3)(number - 1)
    if _libc.syscall(_SYS_BPF, _GET_NEXT_ID[kind], attributes, ctypes.sizeof(attributes)):
        assert ctypes.get_errno() == errno.ENOENT
    return attributes[1] == number


def remaining(objects):
    return {entry for entry in objects if _exists(*entry)}
