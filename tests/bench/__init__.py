"""The benchmarks behind scripts/bench.

Each module in topics/ is a topic. Each of its functions marked @row takes a Bench and yields
Results; its name, with dashes for underscores, selects it on the command line.
"""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Optional


def row(function):
    function.row_name = function.__name__.replace("_", "-")
    return function


@dataclass
class Result:
    """One line of the table. The target bounds the ratio if there is a peer, else the value."""

    what: str
    value: float
    unit: str
    peer: Optional[str] = None
    peer_value: Optional[float] = None
    at_most: Optional[float] = None
    at_least: Optional[float] = None

    @property
    def ratio(self):
        if self.peer is None:
            return None
        return self.value / self.peer_value if self.peer_value else float("inf")

    @property
    def met(self):
        """None for a figure that is only published."""
        if self.at_most is None and self.at_least is None:
            return None
        figure = self.value if self.peer is None else self.ratio
        above = self.at_least is None or figure >= self.at_least
        return above and (self.at_most is None or figure <= self.at_most)


@dataclass
class Bench:
    quick: bool
    repetitions: int
    directory: Path  # scratch space, removed after the row
    data: Optional[Path] = None  # public recordings, which are no part of the project
    released: Optional[Path] = None  # an earlier build, as a peer

    def size(self, full, quick):
        return quick if self.quick else full

    def interleave(self, contenders, repetitions=None):
        """Calls each of {name: function} in turn, over and over; returns {name: median}.

        Taking turns spreads a machine's drift evenly over the contenders.
        """
        samples = {name: [] for name in contenders}
        for _ in range(1 if self.quick else repetitions or self.repetitions):
            for name, measure in contenders.items():
                samples[name].append(measure())
        return {name: statistics.median(values) for name, values in samples.items()}
