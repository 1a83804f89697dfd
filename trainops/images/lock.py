"""job.lock: a Python and its packages, each pinned by hash. It holds no download address."""

import hashlib
import json
import platform
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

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

    @model_serializer(mode="wrap")
    def _without_empty_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An unused optional key is not written, so it changes no file and no digest."""
        fields = type(self).model_fields
        return {k: value for k, value in dump(self).items() if value or fields[k].is_required()}

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()


class Wanted(Frozen):
    python: str
    requirements: list[str]
    torch: Literal["", "cpu", "cuda", "npu"] = ""
    """The build, if the job's framework brings torch."""


class CondaPackage(Frozen):
    subdir: str
    file: str
    sha256: str

    @property
    def stem(self) -> str:
        return self.file.removesuffix(".conda").removesuffix(".tar.bz2")

    @property
    def name(self) -> str:
        return self.stem.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.stem.rsplit("-", 2)[1]


class PythonPackage(Frozen):
    requirement: str
    sha256: list[str]

    @property
    def name(self) -> str:
        return canonicalize_name(re.split(r"[^\w.-]", self.requirement)[0])

    @property
    def version(self) -> str:
        return self.requirement.partition("==")[2]


class Pins(Frozen):
    """All that is installed on one platform."""

    conda: list[CondaPackage]
    """The Python, and what it depends on."""
    conda_packages: list[CondaPackage] = []
    """All else from conda-forge."""
    packages: list[PythonPackage]

    @property
    def python_version(self) -> str:
        return next(package.version for package in self.conda if package.name == "python")

    @property
    def all_conda(self) -> list[CondaPackage]:
        return [*self.conda, *self.conda_packages]

    @property
    def interpreter(self) -> "Pins":
        return Pins(conda=self.conda, packages=[])

    def versions(self) -> dict[str, str]:
        """Each package's version, by its normalized name. conda-forge's pytorch is `torch`."""
        found = {str(canonicalize_name(each.name)): each.version for each in self.all_conda}
        if "pytorch" in found:
            found["torch"] = found.pop("pytorch")
        return found | {package.name: package.version for package in self.packages}

    def requirements_text(self) -> str:
        return "".join(
            " ".join([package.requirement, *(f"--hash=sha256:{h}" for h in package.sha256)]) + "\n"
            for package in self.packages
        )


class Lock(Frozen):
    format: Literal[1, 2] = 1
    wanted: Wanted
    platforms: dict[str, Pins]
    revisions: dict[str, str] = {}
    """The commit of each `hf://` input, by its address."""

    @model_validator(mode="after")
    def _oldest_format(self) -> Self:
        """Format 2 only where it is needed, so that older versions read all that they can."""
        is_plain = self.wanted.model_dump().keys() == {"python", "requirements"}
        self.__dict__["format"] = 1 if is_plain else 2
        return self

    def fits(self, wanted: Wanted) -> bool:
        """Whether the lock is for `wanted`. It may also hold a table client that is not needed."""
        locked, asked = set(self.wanted.requirements), set(wanted.requirements)
        rest = self.wanted.model_copy(update={"requirements": wanted.requirements})
        return rest == wanted and asked <= locked <= asked | {TABLE_CLIENT}

    def write(self, path: Path) -> None:
        folder.write(str(path), self.model_dump())


def needs_cuda(packages: Iterable[PythonPackage]) -> bool:
    """Whether they include CUDA's libraries, as PyPI's torch does."""
    return any(package.name.startswith("nvidia-cublas") for package in packages)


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
        python=job.spec.python or framework.python,
        requirements=sorted(set(map(str, chosen))),
        torch=_torch_build(job) if "torch" in framework.requirements else "",
    )


def _torch_build(job: Job) -> Literal["cpu", "cuda", "npu"]:
    if job.uses_npus:
        return "npu"
    return "cuda" if any(job.resources(role).gpu for role in job.replicas) else "cpu"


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
