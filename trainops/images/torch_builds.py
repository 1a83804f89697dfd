"""Choose the build of torch that fits a job's cards. PyPI has only the one for CUDA."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from trainops.errors import InputError, listing
from trainops.images import conda, packages
from trainops.images.lock import PythonPackage, Wanted, needs_cuda

# What is compiled against one build of torch, by its names on PyPI and on conda-forge.
FAMILY = {
    "torch": "pytorch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchcodec": "torchcodec",
}
CPU_INDEX = "add PyTorch's CPU index with --extra-index-url"


@dataclass(frozen=True)
class Choice:
    """What to ask of uv, and the specs of what conda-forge provides instead."""

    wanted: Wanted
    platform: str
    python: Path
    specs: Sequence[str] = ()

    def adding(self, *requirements: str) -> Self:
        update = {"requirements": [*self.wanted.requirements, *requirements]}
        return type(self)(self.wanted.model_copy(update=update), self.platform, self.python)

    def resolve(self, hints: packages.Hints | None = None) -> list[PythonPackage]:
        return packages.resolve(self.wanted, self.platform, self.python, hints)

    def asked_of(self, name: str) -> SpecifierSet:
        lines = map(Requirement, self.wanted.requirements)
        named = (line for line in lines if canonicalize_name(line.name) == name)
        return SpecifierSet(",".join(str(line.specifier) for line in named))


def choose(wanted: Wanted, platform: str, python: Path) -> Choice:
    choice = Choice(wanted, platform, python)
    if not wanted.torch:
        return choice
    choice = choice.adding("numpy")  # torch works badly without it, and PyPI's does not ask for it.
    if wanted.torch == "npu":
        return _for_npus(choice)
    return _for_gpus(choice) if wanted.torch == "cuda" else _for_the_cpu(choice) or choice


def labelled(name: str, version: str) -> str:
    """A version from conda-forge as PyTorch's own index has it, so that either form matches."""
    return f"{Version(version).public}+cpu" if name in FAMILY else version


def _for_gpus(choice: Choice) -> Choice:
    """An index may offer 2.9.0+cpu, and that outranks 2.9.0."""
    cpu = [each for each in _family(choice.resolve()) if each.version.endswith("+cpu")]
    choice = choice.adding(*(f"{each.name}==={each.version[:-4]}" for each in cpu))
    try:
        if cpu:
            choice.resolve()
    except InputError as error:
        problem = f"give {listing(each.requirement for each in cpu)}, which cannot use a GPU"
        remedy = "Remove +cpu and PyTorch's CPU index. A job with no GPU gets a CPU build anyway."
        raise InputError.at("requirements", problem, remedy) from error
    return choice


def _for_the_cpu(choice: Choice, overrides: Sequence[str] = ()) -> Choice | None:
    """The newest CPU builds that the requirements allow, or None if none fits."""
    hints = packages.Hints(overrides=list(overrides))
    pinned = choice.resolve(hints)
    if any(_is_the_jobs_own(each, choice) for each in _family(pinned)):
        return choice
    if not needs_cuda(pinned) and not any("+" in each.version for each in _family(pinned)):
        return choice  # As PyPI's older releases for Arm are.
    with suppress(InputError):
        while True:
            asked = {each.name: Version(each.version).public for each in _family(pinned)}
            specs = [f"{FAMILY[name]} <={version} cpu*" for name, version in asked.items()]
            _, solved = conda.solve_environment(choice.wanted.python, specs, choice.platform)
            offered = {package.name: package.version for package in solved}
            older = [
                name for name in asked if Version(offered[FAMILY[name]]) < Version(asked[name])
            ]
            if not older:
                exact = [spec.replace("<=", "==") for spec in specs]
                return Choice(choice.wanted, choice.platform, choice.python, exact)
            if overrides and "torch" in older:
                return None
            hints.constraints += [f"{name}<={offered[FAMILY[name]]}" for name in older]
            pinned = choice.resolve(hints)
    return None


def _family(pinned: Sequence[PythonPackage]) -> list[PythonPackage]:
    return [package for package in pinned if package.name in FAMILY]


def _is_the_jobs_own(package: PythonPackage, choice: Choice) -> bool:
    """Whether the job chose the build, by a URL or by a label such as +cu128."""
    return not package.version or "+" in str(choice.asked_of(package.name))


def _for_npus(choice: Choice) -> Choice:
    """torch_npu has the version of its torch, and refuses to load beside a build for CUDA."""
    for release in _torch_npu_releases(choice):
        if choice.asked_of("torch").contains(f"{release.base_version}+cpu"):
            # Some releases ask for torch==VERSION+cpu, which PyPI lacks.
            paired = choice.adding(f"torch-npu=={release}")
            if found := _for_the_cpu(paired, [f"torch=={release.base_version}"]):
                return found
    problem = f"allow no torch-npu with a CPU build of its torch, for {choice.platform}"
    remedy = f"Give torch and torch-npu the same version, name only one of them, or {CPU_INDEX}."
    raise InputError.at("requirements", problem, remedy)


def _torch_npu_releases(choice: Choice) -> Iterator[Version]:
    """The newest release that the job allows for each version of torch, newest first."""
    hints = packages.Hints(options=["--no-deps"])
    update = {"requirements": [f"torch-npu{choice.asked_of('torch-npu')}"]}
    alone = Choice(choice.wanted.model_copy(update=update), choice.platform, choice.python)
    with suppress(InputError):  # None is left.
        while True:
            yield (release := Version(alone.resolve(hints)[0].version))
            hints.constraints.append(f"torch-npu<{release.base_version}")
