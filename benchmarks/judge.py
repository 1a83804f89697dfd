"""Judging and hashing an output of 2 GiB, against sha256sum."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import MIB, Figure, random_file, sized
from benchmarks.timing import cost, medians, run
from trainops.plan import Plan, Replica
from trainops_supervisor import folder

SIZES = sized((200 * MIB, 2048 * MIB), (MIB, 2 * MIB))


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (Output(Path(scratch, str(size)), size) for size in SIZES)
        times = medians(large.supervise, lambda: run("sha256sum", large.model), rounds=3)
        yield Figure("a run that leaves 2 GiB, against sha256sum", *times, "s", "1.2x or less")
        peaks = large.supervise(), small.supervise()
        yield Figure("  its peak memory, against 200 MiB's", *peaks, "MiB", "about 1x")


class Output:
    """A safetensors file, which a job that does nothing else links into a new run's output."""

    def __init__(self, top: Path, size: int) -> None:
        top.mkdir()
        self.top, self.model, self.runs = top, top / "model.safetensors", 0
        random_file(self.model, size)
        tensor = {"dtype": "U8", "shape": [size - 256], "data_offsets": [0, size - 256]}
        with self.model.open("r+b") as file:
            file.write((248).to_bytes(8, "little") + json.dumps({"w": tensor}).encode().ljust(248))

    def supervise(self) -> float:
        """Run the supervisor from its start to its verdict, and return its peak memory."""
        self.runs += 1
        launch = folder.Launch(str(self.top / str(self.runs)), 1)
        (output := Path(launch.run_dir, "output")).mkdir(parents=True)
        replica = Replica("chief", 0, ["ln", str(self.model), str(output)])
        plan = Plan([replica], str(self.top), str(output), outputs=[["*.safetensors"]])
        folder.write(launch.plan, plan.as_json())
        return cost(sys.executable, "-m", "trainops_supervisor", launch.run_dir, 1, "chief-0").peak
