"""Which common_io wheel a Python gets: ours, or the vendor's that the inventory pins."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from trainops.config.checksums import sha256
from trainops.config.cluster import Cluster
from trainops.config.document import read_yaml
from trainops.config.settings import PinnedFile
from trainops.errors import Finding, InputError, raise_on_errors
from trainops.images import wheels
from trainops.provision import pinned
from trainops.provision.platforms import ARCHITECTURES, MACHINES

SETTING = "trainops_common_io_wheels"
VERSION = re.compile(r"2\.7|3\.([6-9]|[1-9]\d)")
USUAL_ABI_FLAGS = {"2.7": "mu", "3.6": "m", "3.7": "m"}


@dataclass(frozen=True)
class Python:
    version: str
    abi: str
    machine: str

    @classmethod
    def usual(cls, version: str, architecture: str) -> Self:
        """Return this version with the ABI that distributions and conda-forge build it with."""
        version = ".".join(version.split(".")[:2])
        abi = f"cp{version.replace('.', '')}{USUAL_ABI_FLAGS.get(version, '')}"
        return cls(version, abi, MACHINES[ARCHITECTURES[architecture]])

    def __str__(self) -> str:
        return f"Python {self.version} ({self.abi}, {self.machine})"

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")))

    def takes(self, wheel_name: str) -> bool:
        offered = parse_wheel_filename(wheel_name)[3]
        platforms = [f"linux_{self.machine}"]
        platforms += [
            t.platform for t in offered if re.fullmatch(f"manylinux.*_{self.machine}", t.platform)
        ]
        interpreter = f"cp{self.version.replace('.', '')}"
        taken = {
            *tags.cpython_tags(self.numbers, [self.abi], platforms),
            *tags.compatible_tags(self.numbers, interpreter, platforms),
        }
        return not taken.isdisjoint(offered)


@dataclass(frozen=True)
class Wheel:
    name: str
    sha256: str
    source: PinnedFile | Path
    """Our wheel's path, or the vendor's file, which is fetched only when it is needed."""

    def obtain(self, cluster: Cluster) -> Path:
        return self.source if isinstance(self.source, Path) else pinned.obtain(cluster, self.source)


def choose(cluster: Cluster, python: Python, where: str) -> Wheel:
    """Choose the wheel for this Python. `where` names the interpreter in errors."""
    if cluster.settings.trainops_common_io == "vendor":
        return _vendors(cluster, python, where)
    if python.numbers < (3, 6):
        raise InputError.at(
            where,
            f"is Python {python.version}, and our common_io needs 3.6 or later",
            "Set trainops_common_io: vendor, or take it out of common_io_interpreters.",
        )
    path = wheels.build_common_io()
    return Wheel(path.name, sha256(path), path)


def _vendors(cluster: Cluster, python: Python, where: str) -> Wheel:
    given, place = cluster.settings.trainops_common_io_wheels, cluster.environment.where
    raise_on_errors(
        Finding(
            place(SETTING, key),
            f"{SETTING} has the key {key}, which is not a Python that common_io runs on",
            'Write default, or a version in quotes, like "3.10": unquoted, YAML reads it as 3.1.',
        )
        for key in given
        if key != "default" and not VERSION.fullmatch(key)
    )
    key = python.version if python.version in given else "default"
    if key not in given:
        problem = f"is {python}, and {SETTING} has no wheel for it"
        raise InputError.at(where, problem, _how_to_get(python, where))
    name = pinned.name_of(given[key])
    try:
        fits = python.takes(name)
    except InvalidWheelFilename as error:
        remedy = "Keep the file's own name, which says what it fits."
        raise InputError.at(place(SETTING, key), f"{name} is no wheel's name", remedy) from error
    if not fits:
        problem = f"{name} does not fit {where}, which is {python}"
        raise InputError.at(place(SETTING, key), problem, _how_to_get(python, where))
    return Wheel(name, given[key].sha256, given[key])


def _how_to_get(python: Python, where: str) -> str:
    published = read_yaml(Path(__file__).with_name("common_io_vendor.yml")).data
    wheel = next((wheel for wheel in published if python.takes(wheel["file"])), None)
    if wheel is None or not VERSION.fullmatch(python.version):
        return f"The vendor has none for {where}. Use Python 2.7, or 3.6 or later."
    file = wheel["file"]
    return (
        f"Download {wheel['folder']}{quote(file)} into the inventory's folder, and run "
        f"`sha256sum {file}`, since the vendor publishes no checksum. Then write {SETTING}: "
        f'{{"{python.version}": {{source: {file}, sha256: "CHECKSUM"}}}}. '
        "Or use ours, with trainops_common_io: trainops."
    )
