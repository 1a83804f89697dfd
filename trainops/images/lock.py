"""job.lock: a Python and its packages, each pinned by hash. It holds no download address."""

import hashlib
import json
import platform
import re
import sys
from pathlib import Path
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict, ValidationError

from trainops.config import lookalikes
from trainops.config.job import Job
from trainops.config.text import read_text
from trainops.errors import Finding, InputError, raise_on_errors
from trainops.frameworks import framework_of
from trainops.paths import shown
from trainops_supervisor import folder

FILE_NAME = "job.lock"
TABLE_CLIENT = "pyodps"
PLATFORMS = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}

# Names that look right on PyPI and belong to strangers.
IMPOSTORS = {
    "easyrec": "EasyRec's makers publish it as pai-easy-rec.",
    "common-io-python": "Remove it: trainops provides common_io.",
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()


class Wanted(Frozen):
    python: str
    requirements: list[str]


class CondaPackage(Frozen):
    subdir: str
    file: str
    sha256: str


class PythonPackage(Frozen):
    requirement: str
    sha256: list[str]


class Pins(Frozen):
    """All that is installed on one platform."""

    conda: list[CondaPackage]
    packages: list[PythonPackage]

    @property
    def python_version(self) -> str:
        names = (package.file.rsplit("-", 2) for package in self.conda)
        return next(version for name, version, _ in names if name == "python")

    def requirements_text(self) -> str:
        return "".join(
            " ".join([package.requirement, *(f"--hash=sha256:{h}" for h in package.sha256)]) + "\n"
            for package in self.packages
        )


class Lock(Frozen):
    format: Literal[1] = 1
    wanted: Wanted
    platforms: dict[str, Pins]

    def fits(self, wanted: Wanted) -> bool:
        """Whether the lock is for `wanted`. It may also hold a table client that is not needed."""
        locked, asked = set(self.wanted.requirements), set(wanted.requirements)
        return self.wanted.python == wanted.python and asked <= locked <= asked | {TABLE_CLIENT}

    def write(self, path: Path) -> None:
        folder.write(str(path), self.model_dump())


def this_platform() -> str:
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    if sys.platform == "darwin":
        return "osx-arm64" if is_arm else "osx-64"
    return "linux-aarch64" if is_arm else "linux-64"


def read_lock(path: Path) -> Lock | None:
    if not path.exists():
        return None
    try:
        return Lock.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError.at(
            shown(path),
            "is damaged, or is in a format newer than this trainops",
            "Upgrade trainops, or delete the file and run `invoke lock`.",
        ) from error


def wanted_by(job: Job) -> Wanted:
    """The job's own requirements, and its framework's for the packages that it does not name."""
    framework = framework_of(job)
    own = _read_requirements(job.folder / job.spec.requirements) if job.spec.requirements else []
    for_tables = [TABLE_CLIENT] if job.reads_tables else []
    defaults = map(Requirement, (*framework.requirements, *for_tables))
    named = set(map(_family, own))
    chosen = [*own, *(default for default in defaults if _family(default) not in named)]
    return Wanted(
        python=job.spec.python or framework.python, requirements=sorted(set(map(str, chosen)))
    )


def _family(requirement: Requirement) -> str:
    """The name without its variant: tensorflow-cpu counts as tensorflow."""
    return re.sub(r"-(cpu|gpu|aarch64)$", "", canonicalize_name(requirement.name))


def _read_requirements(path: Path, inside: tuple[Path, ...] = ()) -> list[Requirement]:
    requirements: list[Requirement] = []
    findings = []
    for number, raw in enumerate(read_text(path).split("\n"), start=1):
        line = re.sub(r"(^|\s)#.*|--hash[= ]\S+|\\$", "", raw).strip()
        included = re.fullmatch(r"(?:-r|--requirement)[= ]*(.+)", line)
        if included:
            other = (path.parent / included[1].replace("\\", "/")).resolve()
            requirements += [] if other in inside else _read_requirements(other, (*inside, other))
        elif line and (problem := _problem(line)):
            findings.append(Finding(f"{shown(path)}:{number}", *problem))
        elif line:
            requirements.append(Requirement(line))
    raise_on_errors(findings)
    return requirements


def _problem(line: str) -> tuple[str, str] | None:
    if line.startswith("-") or "://" in line:
        return (
            "URLs and pip options cannot be pinned",
            "Name packages only. Choose a mirror the usual way, with PIP_INDEX_URL or pip.conf.",
        )
    try:
        name = canonicalize_name(Requirement(line).name)
    except InvalidRequirement:
        if odd := lookalikes.first(line):
            return f"the line holds {odd}", lookalikes.REMEDY
        return f'"{line}" is not a requirement', "Write it like numpy==1.26.4."
    return (f"{name} is a stranger's package", IMPOSTORS[name]) if name in IMPOSTORS else None
