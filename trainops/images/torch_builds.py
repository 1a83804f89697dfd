"""Choose the build of torch that fits a job's cards. PyPI has only the one for CUDA."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from trainops.compatibility.choice import fitting
from trainops.compatibility.stack import Machine, Stack
from trainops.compatibility.table import read_table
from trainops.errors import InputError, listing
from trainops.images import conda, packages
from trainops.images.lock import (
    PLATFORMS,
    TORCH_FAMILY,
    CondaPackage,
    PythonPackage,
    Wanted,
    needs_cuda,
)
from trainops.images.requirements.declared import name_of

# The libraries of PyPI's torch, which `pip freeze` lists with it.
CUDA = re.compile(r"nvidia-(cu|nccl|nvjitlink|nvshmem|nvtx)")
CPU_INDEX = "add PyTorch's CPU index with --extra-index-url"


@dataclass(frozen=True)
class Choice:
    """What to ask of uv, and the specs of what conda-forge provides instead."""

    wanted: Wanted
    platform: str
    python: Path
    specs: Sequence[str] = ()

    def adding(self, *requirements: str) -> Self:
        return self.of(*self.wanted.requirements, *requirements)

    def of(self, *requirements: str) -> Self:
        return replace(
            self, wanted=self.wanted.model_copy(update={"requirements": [*requirements]})
        )

    def resolve(self, hints: packages.Hints | None = None) -> list[PythonPackage]:
        return packages.resolve(self.wanted, self.platform, self.python, hints)

    def asked_of(self, name: str) -> SpecifierSet:
        lines = (*self.wanted.requirements, *self.wanted.constraints, *self.wanted.overrides)
        named = (Requirement(line) for line in lines if name_of(line) == name)
        own = (r for r in named if packages.applies(r, self.wanted.python, self.platform))
        return SpecifierSet(",".join(str(requirement.specifier) for requirement in own))

    def known_stacks(self, accelerator: Literal["gpu", "npu"]) -> Iterator[Stack]:
        """What is known to work on hosts that we know nothing of, best first."""
        machine = Machine(accelerator, architecture=PLATFORMS[self.platform])
        return fitting(read_table(), [machine], self.wanted.python)


def choose(choice: Choice) -> Choice:
    match choice.wanted.torch:
        case "cpu":
            return _for_the_cpu(choice) or _older_for_arm(choice) or choice
        case "cuda":
            return _for_gpus(choice)
        case "npu":
            return _for_npus(choice)
    return choice


def labelled(name: str, version: str) -> str:
    """A version from conda-forge as PyTorch's own index has it, so that either form matches."""
    return f"{Version(version).public}+cpu" if name in TORCH_FAMILY else version


def without_unchosen(
    choice: Choice, solved: list[CondaPackage]
) -> tuple[Choice, list[CondaPackage]]:
    """Take torch from PyPI, if that is the choice and a conda package has brought its own."""
    if choice.specs or not choice.wanted.torch:
        return choice, solved
    names = {package.name for package in solved}
    brought = [name for name, on_conda in TORCH_FAMILY.items() if on_conda in names]
    unchosen = {*TORCH_FAMILY.values(), "libtorch"}
    return choice.adding(*brought), [each for each in solved if each.name not in unchosen]


def _for_gpus(choice: Choice) -> Choice:
    """PyPI's newest torch needs the newest drivers, so one that more hosts can run comes first."""
    pinned = choice.resolve()
    if not any(_is_the_jobs_own(each, choice, label="+cu") for each in _family(pinned)):
        known = (stack.torch for stack in choice.known_stacks("gpu") if stack.is_from_pypi)
        if version := next(filter(choice.asked_of("torch").contains, known), None):
            with suppress(InputError):
                pinned = (usual := choice.adding(f"torch=={version}")).resolve()
                choice = usual
    # An index may offer 2.9.0+cpu, and that outranks 2.9.0.
    if cpu := [each for each in _family(pinned) if each.version.endswith("+cpu")]:
        choice = choice.adding(*(f"{each.name}==={Version(each.version).public}" for each in cpu))
        try:
            choice.resolve()
        except InputError as error:
            problem = f"give {listing(each.requirement for each in cpu)}, which cannot use a GPU"
            remedy = "Remove +cpu and PyTorch's CPU index. Without a GPU, a job gets a CPU build."
            raise InputError.at("requirements", problem, remedy) from error
    return choice


def _for_the_cpu(choice: Choice, overrides: Sequence[str] = ()) -> Choice | None:
    """The newest CPU builds that the requirements allow, or None if none fits."""
    hints = packages.Hints(overrides=list(overrides))
    choice = choice.of(
        *(line for line in choice.wanted.requirements if not CUDA.match(name_of(line)))
    )
    pinned = choice.resolve(hints)
    if any(_is_the_jobs_own(each, choice, label="+cpu") for each in _family(pinned)):
        return choice
    if not _family(pinned) or (choice.platform == "linux-aarch64" and not needs_cuda(pinned)):
        return choice  # PyPI's older releases for Arm are CPU builds.
    with suppress(InputError):
        while True:
            asked = {each.name: Version(each.version).public for each in _family(pinned)}
            specs = [f"{TORCH_FAMILY[name]} <={version} cpu*" for name, version in asked.items()]
            wanted, platform = choice.wanted, choice.platform
            _, solved = conda.solve_environment(wanted.python, [*wanted.conda, *specs], platform)
            versions = {package.name: package.version for package in solved}
            offered = {name: versions[TORCH_FAMILY[name]] for name in asked}
            older = [name for name in asked if Version(offered[name]) < Version(asked[name])]
            if not older:
                return replace(choice, specs=[spec.replace("<=", "==") for spec in specs])
            limits = [f"{name}<={offered[name]}" for name in older]
            if set(limits) <= set(hints.constraints):  # An override holds it.
                break
            hints.constraints += limits
            pinned = choice.resolve(hints)
    return None


def _older_for_arm(choice: Choice) -> Choice | None:
    """PyPI's last CPU build for Arm, if the requirements allow it."""
    if choice.platform == "linux-aarch64":
        with_cuda = (version for version, row in read_table().torch.items() if row.aarch64.pypi)
        with suppress(InputError):
            (older := choice.adding(f"torch<{min(with_cuda, key=Version)}")).resolve()
            return older
    return None


def _family(pinned: Sequence[PythonPackage]) -> list[PythonPackage]:
    return [package for package in pinned if package.name in TORCH_FAMILY]


def _is_the_jobs_own(package: PythonPackage, choice: Choice, label: str) -> bool:
    """Whether the job chose the build: by a URL, a file, an index, or a version such as 2.9+cu128.

    Of an index that it does not tie the package to, only a build with this label counts.
    """
    wanted, stem = choice.wanted, f"{package.name}-{package.version}-"
    return bool(
        package.url
        or package.index
        or "+" in str(choice.asked_of(package.name))
        or any(Path(name).name.startswith(stem) for name in wanted.files)
        or (label in package.version and wanted.options)
    )


def _for_npus(choice: Choice) -> Choice:
    """torch_npu has the version of its torch, and refuses to load beside a build for CUDA."""
    tried: set[str] = set()
    for release in _torch_npu_releases(choice):
        torch, asked = release.base_version, choice.asked_of("torch")
        if torch not in tried and asked.contains(f"{torch}+cpu"):
            tried.add(torch)
            paired = choice.adding(f"torch=={torch}", f"torch-npu=={release.public}")
            with suppress(InputError):
                # Some releases ask for torch==VERSION+cpu, which PyPI lacks.
                if found := _for_the_cpu(paired, [f"torch=={torch}"]):
                    return found
    choice.resolve(packages.Hints(overrides=["torch"]))  # It names any other conflict.
    problem = f"allow no torch-npu with a CPU build of its torch, for {choice.platform}"
    remedy = f"Give torch and torch-npu the same version, name only one of them, or {CPU_INDEX}."
    raise InputError.at("requirements", problem, remedy)


def _torch_npu_releases(choice: Choice) -> Iterator[Version]:
    """The releases that the job allows: those whose CANN is known, and then the index's."""
    own = [line for line in choice.wanted.requirements if name_of(line) == "torch-npu"]
    if not any(Requirement(line).url for line in own):
        known = (stack.torch_npu for stack in choice.known_stacks("npu"))
        yield from map(Version, filter(choice.asked_of("torch-npu").contains, known))
    hints = packages.Hints(options=["--no-deps"])
    with suppress(InputError):  # None is left.
        while True:
            pinned = choice.of("torch-npu", *own).resolve(hints)
            release = Version(next(each.version for each in pinned if each.name == "torch-npu"))
            yield release
            hints.constraints.append(f"torch-npu<{release.base_version}")
