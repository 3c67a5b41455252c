"""Namespaces, cgroups, users and terminals of a test's own, which leave the machine as it was."""

import contextlib
import errno
import os
import select
import subprocess
import tempfile
from pathlib import Path

from .process import Job, run, wait_until

NOBODY = 65534


def as_user(uid=NOBODY):
    """A prefix that runs a command as that user, with no privileges."""
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def status_of(pid, field):
    """The words of one line of /proc/PID/status."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1:] for line in lines if line.startswith(f"{field}:"))


def wait_for_state(pid, state):
    """Waits until a process sleeps (S), is stopped (T) or has ended (Z)."""
    wait_until(lambda: status_of(pid, "State")[0] == state, f"state {state} of process {pid}")


class Namespace(Job):
    """A private mount namespace, and optionally a PID namespace. `enter` is a command prefix."""

    def __init__(self, *, pids=False):
        options = ["--pid", "--fork", "--mount-proc"] if pids else []
        super().__init__(["unshare", "--mount", *options, "sh", "-c", "echo ready; read _"])
        self.expect("ready")
        self.enter = ["nsenter", f"--mount=/proc/{self.pid}/ns/mnt"]
        if pids:
            self.enter.append(f"--pid=/proc/{self.pid}/ns/pid_for_children")

    def mount(self, *arguments):
        run([*self.enter, "mount", *arguments])

    def path(self, inside):
        """How a path of this namespace is reached from outside."""
        return Path(f"/proc/{self.pid}/root{inside}")


def _cgroup_mount(version):
    """Where the unified hierarchy (2) or the memory controller's (1) is mounted, or None."""
    for line in Path("/proc/mounts").read_text().splitlines():
        _, where, kind, options = line.split()[:4]
        if kind == "cgroup2" if version == 2 else kind == "cgroup" and "memory" in options:
            return Path(where)
    return None


def cgroup_versions():
    return [version for version in (1, 2) if _cgroup_mount(version)]


def _own_cgroup(version):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" if version == 2 else "memory" in controllers:
            return _cgroup_mount(version) / path.lstrip("/")
    raise AssertionError(f"this process is in no cgroup of version {version}")


def in_cgroup(directory):
    """A prefix that runs a command in that cgroup."""
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', directory]


@contextlib.contextmanager
def cgroup(version, parent=None):
    directory = Path(tempfile.mkdtemp(prefix="sidelight-test-", dir=parent or _own_cgroup(version)))

    def removed():
        with contextlib.suppress(OSError):
            directory.rmdir()
        return not directory.exists()

    try:
        yield directory
    finally:
        wait_until(removed, f"{directory} to empty")


@contextlib.contextmanager
def memory_cgroup(limit):
    """A cgroup whose processes are killed when they need more than `limit` bytes."""
    if 1 in cgroup_versions():
        version, parent = 1, None
        settings = {"memory.limit_in_bytes": limit, "memory.swappiness": 0}
    else:
        # A version 2 cgroup that holds processes cannot hand controllers to its children.
        version, parent = 2, _cgroup_mount(2)
        settings = {"memory.max": limit, "memory.swap.max": 0}
    with cgroup(version, parent) as directory:
        for name, value in settings.items():
            (directory / name).write_text(str(value))
        yield directory


class Terminal:
    """A command in the foreground of a pseudo-terminal."""

    def __init__(self, command):
        self._master, slave = os.openpty()
        command = ["env", "TERM=vt100", "setsid", "--ctty", *map(str, command)]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)
        self._screen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._master)  # hangs up on whatever still runs
        self.process.kill()
        self.process.wait()

    @property
    def screen(self):
        try:
            while select.select([self._master], [], [], 0)[0]:
                self._screen += os.read(self._master, 65536)
        except OSError as error:
            if error.errno != errno.EIO:  # the other side is closed
                raise
        return self._screen.decode(errors="replace")

    def type(self, keys):
        os.write(self._master, keys.encode())

    def expect(self, text, count=1):
        wait_until(lambda: self.screen.count(text) >= count, lambda: f"{text!r} in {self.screen!r}")

    def wait(self):
        wait_until(lambda: (self.screen, self.process.poll())[1] is not None, lambda: self.screen)
        return self.process.returncode
