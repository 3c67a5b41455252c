"""Four real hangs of 16 ranks, with tensor, pipeline and expert groups, and two guilty ranks each.

They are PyTorch flight recorder dumps from NVIDIA/nvidia-resiliency-ext (Apache-2.0), in its
tests/attribution/unit. Give that folder as --data.

A dump has each rank's pending operations and its groups' counts, which become NCCL calls and works.
It does not say where the host was. A rank with pending work is written as waiting for its stream.
"""

import pickle
import re
import sys

from bench import Result, row
from support.injection import problems
from support.synthetic import MS, OPEN, US, Hex, S, Script

START, LENGTH = 10 * S, 120 * S
FUNCTIONS = {
    "send": "ncclSend",
    "recv": "ncclRecv",
    "all_gather": "ncclAllGather",
    "reduce_scatter": "ncclReduceScatter",
    "broadcast": "ncclBroadcast",
}


class PlainData(pickle.Unpickler):
    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"a dump holds no classes, but this has {module}.{name}")


def read_dumps(folder):
    dumps = {}
    for path in folder.glob("_dump_*"):
        with path.open("rb") as file:
            dumps[int(path.name.rpartition("_")[2])] = PlainData(file).load()
    return dumps


def groups_by_id(dumps, dump):
    """Counts go by a rank's own ids, which entries explain: its own, or those of a rank like it."""
    entries = [
        entry
        for other in dumps.values()
        if other["pg_status"].keys() == dump["pg_status"].keys()
        for entry in other["entries"]
    ]
    described = {str(entry["pg_id"]): entry["process_group"][1] for entry in entries}
    with_p2p = {entry["process_group"][1] for entry in entries if entry["is_p2p"]}
    named = {group["desc"]: group for group in dump["pg_config"].values()}
    return {
        key: named[description]
        for key, description in described.items()
        if description in named and description not in with_p2p
    }


def add_operation(script, rank, group, name, seq, ts, pending):
    members = [int(number) for number in re.findall(r"\d+", group["ranks"])]
    place = {"comm": Hex(1 + int(group["name"])), "comm_rank": members.index(rank)}
    function = next((FUNCTIONS[key] for key in FUNCTIONS if key in name), "ncclAllReduce")
    exchange = re.search(r"(?:->|<-)(\d+)", name)
    order = {"peer": int(exchange[1])} if exchange else {"seq": seq, "seq_origin": "create"}
    script.call(function, ts, US, "p2p" if exchange else "collective", "nccl", **place, **order)
    work = {"name": name, "pg_name": group["name"], "pg_desc": group["desc"], "seq": seq, **place}
    work |= {"comm_size": len(members), "p2p": True if exchange else None}
    if pending:
        dur = START + LENGTH - ts
        work |= {"flags": OPEN, "incomplete_ns": dur - MS}
    else:
        dur = work["completed_ns"] = MS
    script.event("range", "torch-nccl", "work", "work", ts, dur, **work)


def written(dumps, path):
    script = Script()
    first = min(e["time_created_ns"] for dump in dumps.values() for e in dump["entries"])
    # The name of an operation that has completed is known only from ranks that still have it.
    names = {
        (entry["process_group"][0], entry["collective_seq_id"]): entry["profiling_name"]
        for dump in dumps.values()
        for entry in dump["entries"]
    }
    for rank, dump in dumps.items():
        script.process(100 + rank, rank, job="megatron", world_size=len(dumps))
        for key, group in groups_by_id(dumps, dump).items():
            seq = dump["pg_status"][key]["last_completed_collective"]
            name = names.get((group["name"], seq), "all_reduce")
            add_operation(script, rank, group, name, seq, START - 2 * MS, False)
        for entry in dump["entries"]:
            group = dump["pg_config"][entry["process_group"][0]]
            seq = entry["p2p_seq_id" if entry["is_p2p"] else "collective_seq_id"]
            ts = START + entry["time_created_ns"] - first
            add_operation(script, rank, group, entry["profiling_name"], seq, ts, True)
        if dump["entries"]:
            script.call(
                "cudaStreamSynchronize", ts + MS, START + LENGTH - ts - MS, "sync", flags=OPEN
            )
    return script.write(path).path


def named_ranks(findings):
    ranks = {found["rank"] for found in findings} - {None}
    for found in findings:
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", found["evidence"].get("ranks", "")):
            ranks |= set(range(int(first), int(last or first) + 1))
    return ranks


@row
def recorded_hangs(bench):
    """Guilty ranks in real flight recorder dumps; needs --data."""
    logs = sorted(bench.data.glob("**/fault_injection.log")) if bench.data else []
    if not logs:
        print("recorded-hangs needs --data with the dumps, and did not run", file=sys.stderr)
        return
    guilty = found = innocent = 0
    for log in logs:
        truth = {int(rank) for rank in re.findall(r"^Rank (\d+),", log.read_text(), re.M)}
        findings = problems(written(read_dumps(log.parent), bench.directory / "hang.sltrace"))
        named = named_ranks(findings)
        print(
            f"{log.parent.name}: {sorted(truth)}",
            *(f["summary"] for f in findings),
            sep="\n  ",
            file=sys.stderr,
        )
        guilty, found = guilty + len(truth), found + len(named & truth)
        innocent += len(named - truth)
    yield Result(f"named, of {guilty} guilty ranks", found, "ranks", at_least=guilty)
    yield Result("others named", innocent, "ranks", at_most=0)
