"""Made-up jobs with a known culprit, and the ways in which a part of their traces goes missing.

Everything follows from a seed, so that a failure can be run again.
"""

import random
from dataclasses import dataclass, field, replace

from .injection import report
from .synthetic import MS, OPEN, US, Hex, S, Script

FAULTS = [
    "none",
    "lighter",
    "slow",
    "collects",
    "stuck",
    "stuck_in_sync",
    "never_sends",
    "wrong_size",
    "leaves_early",
    "exception",
    "killed",
    "out_of_memory",
]
HARMS = ["cut", "zero", "pause", "pause_launches", "overflow", "disk"]
HANG = 45 * S
LAUNCHES = 6
TURN = 400 * MS  # at which a capture counts its losses


@dataclass(frozen=True)
class Event:
    rank: int | None  # None for the whole host
    kind: str
    source: str
    category: str
    name: str
    ts: int
    dur: int = 0
    fields: dict = field(default_factory=dict)


class Job:
    """Ranks that compute, reduce and wait in each step. `hosts` holds each host's events."""

    def __init__(self, fault, seed):
        self.random = random.Random(f"{fault} {seed}")
        choose = self.random.choice
        self.fault, self.size = fault, choose([3, 4, 6])
        self.per_host = choose([self.size, self.size // 2 + self.size % 2])
        self.victim = self.random.randrange(self.size)
        needs_nccl = fault in ("stuck_in_sync", "never_sends", "wrong_size", "out_of_memory")
        self.gloo = not needs_nccl and self.random.random() < 0.4
        self.marked = self.random.random() < 0.7
        self.waits_in_launch = not self.gloo and self.marked and self.random.random() < 0.3
        self.hosts = [[] for _ in range(-(-self.size // self.per_host))]
        self.skews = [self.random.randrange(30 * MS) for _ in self.hosts]
        self.now = self.seq = 0
        for step in range(choose([30, 60])):
            self._step(step)
        getattr(self, f"_end_{fault}", self._end_well)()

    @property
    def culprits(self):
        return set() if self.fault in ("none", "lighter") else {self.victim}

    def _add(self, rank, kind, source, category, name, ts, dur=0, /, **fields):
        event = Event(rank, kind, source, category, name, ts, dur, fields)
        self.hosts[rank // self.per_host].append(event)

    def _cuda(self, rank, name, category, ts, dur=5 * US, **fields):
        self._add(rank, "call", "cuda-runtime", category, name, ts, dur, **{"ret": 0, **fields})

    def _nccl(self, rank, name, category, ts, seq, **fields):
        common = {"comm": Hex(7), "comm_rank": rank, "comm_size": self.size, "seq": seq}
        fields = {"ret": 0, "count": 64, "dtype": "int8", "seq_origin": "create", **fields}
        self._add(rank, "call", "nccl", category, name, ts, 9 * US, **common, **fields)

    def _reduce(self, rank, ts, until, seq, **fields):
        """Enqueues at `ts`, and waits for the others."""
        flags = {"flags": fields.pop("flags")} if "flags" in fields else {}
        if self.gloo:
            fields |= {"group": 0, "nranks": self.size, "seq": seq, "seq_origin": "create", **flags}
            self._add(rank, "range", "torch", "collective", "all_reduce", ts, until - ts, **fields)
            self._add(rank, "sched", "sched", "", "blocked", ts + US, until - ts, **flags)
            return
        self._nccl(rank, "ncclAllReduce", "collective", ts, seq, **fields)
        wait = ("cudaStreamSynchronize", "sync")
        if self.waits_in_launch and not flags:
            wait = ("cudaLaunchKernel", "launch")
        self._cuda(rank, *wait, ts + 20 * US, until - ts - 20 * US, **flags)

    def _work(self, rank, step):
        work = 20 * MS + self.random.randrange(3 * MS)
        if self.gloo:
            self._add(rank, "sched", "sched", "", "running", self.now, work)
        for launch in range(0 if self.gloo else LAUNCHES):
            self._cuda(rank, "cudaLaunchKernel", "launch", self.now + launch * MS)
        if rank != self.victim:
            return work
        if self.fault == "collects" and step % 4 == 0:
            self._add(rank, "range", "python", "gc", "gc", self.now + 7 * MS, 90 * MS, generation=2)
            return work + 90 * MS
        return work + {"slow": 60 * MS, "lighter": -12 * MS}.get(self.fault, 0)

    def _step(self, step):
        ready = [self.now + self._work(rank, step) for rank in range(self.size)]
        end = max(ready) + 50 * MS
        self.seq += 1
        if self.fault == "out_of_memory" and step == 9:
            other = (self.victim + 1) % self.size
            for tries, result in enumerate([2, 0]):
                self._cuda(other, "cudaMalloc", "alloc", self.now + tries * 9 * MS, ret=result)
        for rank in range(self.size):
            self._reduce(rank, ready[rank], end, self.seq)
            if self.marked:
                length = end + 2 * US - self.now
                self._add(rank, "range", "torch", "step", "step", self.now, length, step=step)
        self.now = end + 2 * US

    def _others(self):
        return [rank for rank in range(self.size) if rank != self.victim]

    def _exit(self, rank, ts, **fields):
        self._add(rank, "process", "process", "", "exit", ts, **fields)

    def _idle(self, length):
        """Each host's capture goes on, and so do its blocks."""
        for events in self.hosts:
            for ts in range(self.now, self.now + length, S):
                reading = {"device": "eth0", "tx_packets": self.random.randrange(10**6)}
                events.append(Event(None, "counter", "nic", "", "ethernet", ts, S, reading))

    def _others_hang(self):
        """Some have run a collective further ahead than others."""
        for rank in self._others():
            ahead = not self.gloo and self.random.random() < 0.5
            if ahead:
                self._nccl(rank, "ncclAllReduce", "collective", self.now + 9 * MS, self.seq + 1)
            start = self.now + 20 * MS
            self._reduce(rank, start, self.now + HANG, self.seq + 1 + ahead, flags=OPEN)
        self._idle(HANG)

    def _end_well(self):
        for rank in range(self.size):
            self._exit(rank, self.now + S, exit_code=0)

    def _end_stuck(self):
        read = {"path": "/data/shard", "flags": OPEN}
        self._add(self.victim, "syscall", "syscall", "io", "read", self.now + MS, HANG - MS, **read)
        self._others_hang()

    def _end_stuck_in_sync(self):
        self._cuda(self.victim, "cudaDeviceSynchronize", "sync", self.now, HANG, flags=OPEN)
        self._others_hang()

    def _end_never_sends(self):
        for turn in range(1, 4):
            for rank in range(self.size):
                ts = self.now + turn * S
                if (rank, turn) != (self.victim, 3):
                    self._nccl(rank, "ncclSend", "p2p", ts, turn, peer=(rank + 1) % self.size)
                    self._nccl(rank, "ncclRecv", "p2p", ts + MS, turn, peer=(rank - 1) % self.size)
        self.now += 3 * S + 2 * MS
        for rank in range(self.size):
            self._cuda(rank, "cudaDeviceSynchronize", "sync", self.now, HANG, flags=OPEN)
        self._idle(HANG)

    def _end_wrong_size(self):
        for rank in range(self.size):
            count = 65 if rank == self.victim else 64
            start = self.now + self.random.randrange(S)
            self._reduce(rank, start, self.now + HANG, self.seq + 1, count=count, flags=OPEN)
        self._idle(HANG)

    def _end_leaves_early(self):
        self._exit(self.victim, self.now + S, exit_code=0)
        self._others_hang()

    def _others_fail(self, when):
        """They lose their peer, and may well be gone before it is."""
        for rank in self._others():
            if self.gloo:
                self._reduce(rank, self.now + MS, when + MS, self.seq + 1, failed=True)
            else:
                self._nccl(rank, "ncclAllReduce", "collective", when + MS, self.seq + 1, ret=6)
            self._exit(rank, when + 100 * MS + self.random.randrange(2 * S), exit_code=1)
        self._idle(4 * S)

    def _end_exception(self):
        if not self.gloo:
            self._cuda(self.victim, "cudaLaunchKernel", "launch", self.now, ret=700)
        self._exit(self.victim, self.now + 2 * S, exit_code=1)
        self._others_fail(self.now + S)

    def _end_killed(self):
        self.gloo = True
        self._exit(self.victim, self.now + S, signal=9, sender_pid=1, sender_comm="reaper")
        self._others_fail(self.now + S)

    def _end_out_of_memory(self):
        self._cuda(self.victim, "cudaMalloc", "alloc", self.now, ret=2, bytes=1 << 30)
        self._exit(self.victim, self.now + S, exit_code=1)
        self._others_fail(self.now + S)

    def write(self, directory, hosts=None):
        paths = []
        for host, events in enumerate(hosts or self.hosts):
            script = Script(f"n{host}", start=self.skews[host])
            for rank in range(host * self.per_host, min((host + 1) * self.per_host, self.size)):
                script.process(100 + rank, rank, job="job", world_size=self.size)
            for at in events:
                pid = 0 if at.rank is None else 100 + at.rank
                words = (at.kind, at.source, at.category, at.name, at.ts, at.dur)
                script.event(*words, pid=pid, **at.fields)
            paths.append(script.write(directory / f"n{host}.sltrace").path)
        return paths


def _window(rng, job, events):
    """Often around the end of the steps, where the faults begin."""
    last = max(event.ts + event.dur for event in events)
    start = rng.choice([rng.randrange(job.now), max(job.now - rng.randrange(S), 0), 0])
    return start, min(start + rng.choice([50 * MS, S, 3 * S, last]), last)


def _pause(rng, job, events, only_launches):
    """As the budget does it: calls that begin meanwhile are neither seen nor numbered."""
    rank = rng.choice(sorted({event.rank for event in events} - {None}))
    start, end = _window(rng, job, events)
    source = "cuda-runtime" if only_launches else rng.choice(["cuda-runtime", "nccl", "torch"])
    group = "hot" if only_launches else "wait"
    about = {"source": source, "group": group}
    kept = [
        Event(rank, "counter", "", "", "budget", start, 0, {**about, "decision": "pause"}),
        Event(
            rank, "coverage", "", "", "coverage", start, end - start, {**about, "state": "paused"}
        ),
    ]
    missed = {}
    for event in events:
        hit = (event.rank, event.source) == (rank, source)
        hit &= (event.category == "launch") == only_launches
        counter = "seq" if source == "nccl" else "step"
        if hit and start <= event.ts <= end:
            missed[event.name] = missed.get(event.name, 0) + 1
        elif hit and event.ts > end and counter in event.fields:
            fields = {**event.fields, counter: event.fields[counter] - missed.get(event.name, 0)}
            fields |= {"seq_origin": "attach"} if source == "nccl" else {}
            kept.append(replace(event, fields=fields))
        else:
            kept.append(event)
    return kept


def _lose(rng, job, events, on_disk):
    """A full buffer takes some of one source's events; a full disk takes everything."""
    start, end = _window(rng, job, events)
    source = (
        "disk" if on_disk else rng.choice(["cuda-runtime", "nccl", "torch", "sched", "process"])
    )
    share = 1 if on_disk else rng.choice([0.1, 0.5, 1])

    def is_lost(event):
        ended = not event.fields.get("flags") and start <= event.ts + event.dur <= end
        return ended and source in ("disk", event.source) and rng.random() < share

    gaps = [
        Event(
            None, "gap", source * on_disk, "", "lost", ts, min(end - ts, TURN), {"source": source}
        )
        for ts in range(start, end + 1, TURN)
    ]
    return [*(event for event in events if not is_lost(event)), *gaps]


def damage(rng, path, how):
    data = bytearray(path.read_bytes())
    at = rng.randrange(12, len(data))
    if how == "cut":
        del data[at:]
    else:
        length = min(rng.choice([1, 100, 4096]), len(data) - at)
        data[at : at + length] = bytes(length)
    path.write_bytes(data)


def harm(job, directory, seed):
    """Writes the job's traces with one to three parts missing. Returns them, and what was done."""
    rng = random.Random(seed)
    hosts = list(job.hosts)
    harms = [
        (rng.choice(HARMS), rng.randrange(len(hosts))) for _ in range(rng.choice([1, 1, 2, 3]))
    ]
    for how, host in sorted(harms, key=lambda each: not each[0].startswith("pause")):
        if how.startswith("pause"):
            hosts[host] = _pause(rng, job, hosts[host], how == "pause_launches")
        elif how in ("overflow", "disk"):
            hosts[host] = _lose(rng, job, hosts[host], how == "disk")
    paths = job.write(directory, hosts)
    for how, host in harms:
        if how in ("cut", "zero") and paths[host].stat().st_size > 12:
            damage(rng, paths[host], how)
    return paths, harms


def accused(*arguments):
    """The ranks that the report holds responsible for anything, with the findings that do."""
    found = {}
    for finding in report(*arguments)["findings"]:
        if finding["severity"] != "info" and finding["rank"] is not None:
            found.setdefault(finding["rank"], finding["summary"])
    return found


def new_accusations(directory, fault, seed, trials):
    """Returns what went wrong, and in how many of the trials the culprit was still named."""
    job = Job(fault, seed)
    whole = accused(*job.write(directory))
    wrong = [] if set(whole) == job.culprits else [f"{fault} {seed}, whole: {whole}"]
    named = 0
    for trial in range(trials):
        paths, harms = harm(job, directory, f"{fault} {seed} {trial}")
        found = accused(*paths)
        named += set(found) == job.culprits
        new = {rank: found[rank] for rank in set(found) - job.culprits}
        wrong += [f"{fault} {seed}, trial {trial}, {harms}: {new}"] if new else []
    return wrong, named
