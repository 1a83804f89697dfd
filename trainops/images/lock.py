"""job.lock: a Python and its packages, each pinned by hash or by commit.

It holds no login, and no address but those that the job's own requirements lead to.
"""

import hashlib
import json
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from pydantic import (
    BaseModel,
    ConfigDict,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from trainops.config.text import read_text
from trainops.errors import InputError
from trainops.images.access import Access, split_url
from trainops.paths import shown
from trainops_supervisor import folder

FILE_NAME = "job.lock"
TABLE_CLIENT = "pyodps"
PLATFORMS = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}
# What is compiled against one build of torch, by its names on PyPI and on conda-forge.
TORCH_FAMILY = {
    "torch": "pytorch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchcodec": "torchcodec",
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


class WithAccess(Frozen):
    _access: Access = PrivateAttr(default_factory=Access)

    @property
    def access(self) -> Access:
        return self._access

    def with_access(self, access: Access) -> Self:
        copy = self.model_copy()
        copy._access = access
        return copy


class Wanted(WithAccess):
    """All that a lock is made from. It is stale when this changes."""

    python: str
    requirements: list[str]
    torch: Literal["", "cpu", "cuda", "npu"] = ""
    """The build, if the job's framework brings torch."""
    conda: list[str] = []
    constraints: list[str] = []
    overrides: list[str] = []
    options: list[str] = []
    """pip's, such as `--extra-index-url URL`."""
    sources: dict[str, str] = {}
    """The only index for a package, by `NAME` or `NAME; MARKER`."""
    files: dict[str, str] = {}
    """The SHA-256 of local wheels, and of what a project's build backend reads."""
    projects: list[str] = []

    @property
    def is_plain(self) -> bool:
        """Whether it is only a Python and packages by name."""
        has_urls = any(split_url(line)[1] for line in self.requirements)
        return self.model_dump().keys() == {"python", "requirements"} and not has_urls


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
    """NAME==VERSION, or NAME @ URL."""
    sha256: list[str]
    """Empty for a git commit."""
    index: str = ""
    """Set if it must come from this one."""

    @property
    def exact(self) -> str:
        """The requirement for an installer, to which torch==2.9.0 also means 2.9.0+cpu."""
        has_builds = self.name in TORCH_FAMILY and not self.url
        return self.requirement.replace("==", "===") if has_builds else self.requirement

    @property
    def url(self) -> str:
        return split_url(self.requirement)[1]

    @property
    def is_wheel_file(self) -> bool:
        return re.split("[?#]", self.url)[0].endswith(".whl")

    @property
    def name(self) -> str:
        return canonicalize_name(re.split(r"[^\w.-]", self.requirement)[0])

    @property
    def version(self) -> str:
        """Empty for a URL that is not a wheel's."""
        if self.is_wheel_file:
            return unquote(re.split("[?#]", self.url)[0]).rpartition("/")[2].split("-")[1]
        return "" if self.url else self.requirement.partition("==")[2]


class Project(Frozen):
    """A package that is imported from the job's code."""

    name: str
    version: str
    roots: list[str]
    entry_points: str = ""


class Pins(WithAccess):
    """All that is installed on one platform."""

    conda: list[CondaPackage]
    """The Python, and what it depends on."""
    conda_packages: list[CondaPackage] = []
    """All else from conda-forge."""
    packages: list[PythonPackage]
    projects: list[Project] = []

    @property
    def python_version(self) -> str:
        return next(package.version for package in self.conda if package.name == "python")

    @property
    def all_conda(self) -> list[CondaPackage]:
        return [*self.conda, *self.conda_packages]

    @property
    def count(self) -> int:
        """How many packages there are beside the Python."""
        return len(self.conda_packages) + len(self.packages)

    @property
    def interpreter(self) -> "Pins":
        return Pins(conda=self.conda, packages=[])

    def versions(self) -> dict[str, str]:
        """Each package's version, by its normalized name. conda-forge's pytorch is `torch`."""
        found = {str(canonicalize_name(each.name)): each.version for each in self.all_conda}
        if "pytorch" in found:
            found["torch"] = found.pop("pytorch")
        return found | {package.name: package.version for package in self.packages}

    def only(self, packages: Iterable[PythonPackage]) -> Self:
        return self.model_copy(update={"packages": list(packages), "projects": []})

    def by_index(self) -> Iterator[Self]:
        """Its packages in groups, each with the access that finds them."""
        for index in sorted({package.index for package in self.packages}):
            group = self.only(package for package in self.packages if package.index == index)
            yield group.with_access(self.access.starting_with(index))

    def requirements_text(self) -> str:
        """What uv or pip installs. It may hold passwords."""
        return "".join(
            self.access.complete_line(package.exact)
            + "".join(f" --hash=sha256:{digest}" for digest in package.sha256)
            + "\n"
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
        self.__dict__["format"] = 1 if self.wanted.is_plain else 2
        return self

    def with_access(self, access: Access) -> Self:
        platforms = {name: pins.with_access(access) for name, pins in self.platforms.items()}
        return self.model_copy(update={"platforms": platforms})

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
