"""The files that a benchmark's YAML names: are they on the hosts, and in which folders?"""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trainops.config.benchmark import DATA_KEYS, PATH_KEYS, Benchmark
from trainops.errors import Finding, InputError
from trainops.runners.ssh.connection import Connection

Matches = Mapping[str, str]
"""Each path that a pattern matches, with where it really is."""


def find_on(host: Connection, benchmark: Benchmark) -> dict[str, Matches]:
    """Return what each path of the YAML matches on a host, except a checkpoint to evaluate."""
    values = benchmark.values
    patterns = {key: text for key in DATA_KEYS if (text := getattr(values, key))}
    if "val_json_file" in patterns:
        patterns["val_json_file"] = glob.escape(values.val_json_file)
    if values.resnet_checkpoint and values.runmode != "eval":
        patterns["resnet_checkpoint"] = f"{glob.escape(values.resnet_checkpoint)}*"
    found = {pattern: host.find(pattern) for pattern in patterns.values()}
    return {key: found[patterns[key]] for key in PATH_KEYS if key in patterns}


def check(
    host: str, found: Mapping[str, Matches], benchmark: Benchmark, ranks: int
) -> Iterator[Finding]:
    for key, matches in found.items():
        if key in DATA_KEYS and key not in benchmark.data_keys:
            continue
        if not matches:
            problem = f"{key}: {host} has nothing at {getattr(benchmark.values, key)}"
            remedy = "Every host needs its data at this path, readable by the login user."
            yield Finding(benchmark.where(key), problem, remedy)
        elif key == "training_file_pattern" and len(matches) < ranks:
            problem = f"{key} matches {len(matches)} files on {host}, too few for {ranks} ranks"
            remedy = "Each rank reads whole files. Convert the data into more."
            yield Finding(benchmark.where(key), problem, remedy)


def folders(found: Mapping[str, Matches]) -> list[str]:
    """Return what a container must see: the folders of the files, and of their links' targets."""
    files = {PurePosixPath(path) for m in found.values() for pair in m.items() for path in pair}
    # Never the whole of the host, for a file at its top.
    return sorted({str(file.parent if file.parent.name else file) for file in files})


@dataclass(frozen=True)
class Checkpoint:
    prefix: str
    is_here: bool
    """On this machine, as result folders are. Otherwise it is on the hosts."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.prefix).name

    @property
    def pattern(self) -> str:
        return f"{glob.escape(self.prefix)}.*"


def to_evaluate(lead: Connection, benchmark: Benchmark) -> Checkpoint:
    """Find the newest checkpoint in resnet_checkpoint, or in model_dir as the old tool did."""
    named, model_dir = benchmark.values.resnet_checkpoint, benchmark.values.model_dir
    places = [named] if named else []
    if model_dir.startswith("/"):
        is_result = "training_job_" in named or Path(named).is_relative_to(model_dir)
        places = places if is_result else [model_dir, *places]
    for place in places:
        for patterns in _indexes(place):
            there = [path for pattern in patterns for path in lead.find(pattern)]
            here = [path for pattern in patterns for path in glob.glob(pattern)]  # noqa: PTH207
            if there or here:
                newest = max(sorted(there or here), key=_step)
                return Checkpoint(newest.removesuffix(".index"), is_here=not there)
    raise InputError.at(
        benchmark.where("resnet_checkpoint"),
        f"there is no checkpoint to evaluate at {' or '.join(places) or 'resnet_checkpoint'}",
        "Set resnet_checkpoint to a training's result folder, or to a checkpoint in it.",
    )


def _indexes(place: str) -> Iterator[list[str]]:
    """Yield patterns that take `place` for a checkpoint, and then for a folder or a log in it."""
    yield [glob.escape(re.sub(r"\.(index|meta|data-[\d-]+of-\d+)$", "", place)) + ".index"]
    folder = PurePosixPath(place).parent if place.endswith(".log") else place
    yield [f"{glob.escape(str(folder))}/{'*/' * depth}*.index" for depth in range(4)]


def _step(path: str) -> int:
    return int(found[1]) if (found := re.search(r"-(\d+)\.index$", path)) else 0
