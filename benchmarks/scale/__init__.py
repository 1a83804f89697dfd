"""Real commands at ten times the usual size, against the usual size. Needs 6 GB of scratch room.

One part alone: make bench ONLY=scale.logs
"""

from collections.abc import Iterator

from benchmarks.figure import Figure
from benchmarks.scale import hosts, logs, ranks, records


def measure() -> Iterator[Figure]:
    for part in (records, hosts, ranks, logs):
        yield from part.measure()
