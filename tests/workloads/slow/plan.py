"""The options that the slow jobs share: which trouble, how much, on which rank, and when."""

import argparse
import os
import threading
import time

import troubles


def parse(*extra):
    parser = argparse.ArgumentParser()
    parser.add_argument("--trouble")
    parser.add_argument("--amount", type=float, default=30)
    places = ["step", "item", "collate", "start", "thread"]
    parser.add_argument("--at", choices=places, default="step")
    parser.add_argument("--rank", type=int)
    parser.add_argument("--since", type=int, default=0)
    parser.add_argument("--until", type=int, default=1 << 30)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--growth", type=float, default=0, help="added to the amount in each step")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpus", type=int, help="use only so many")
    for name, default in extra:
        parser.add_argument(name, type=type(default), default=default)
    return Plan(parser.parse_args())


class Plan:
    def __init__(self, options):
        self.options = options
        self.rank = 0
        if options.cpus:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cpus])

    def suffers(self, place):
        options = self.options
        return options.trouble and options.at == place and options.rank in (None, self.rank)

    def at(self, place, step=None):
        options = self.options
        if not self.suffers(place):
            return
        if step is None or (
            options.since <= step < options.until and (step + 1) % options.every == 0
        ):
            getattr(troubles, options.trouble)(options.amount + options.growth * (step or 0))

    def start(self, rank):
        self.rank = rank
        self.at("start")
        if self.suffers("thread"):
            threading.Thread(target=self.in_background, daemon=True).start()

    def in_background(self):
        while True:
            self.at("thread")
            time.sleep(0.001)
