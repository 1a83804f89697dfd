"""Turn what a job wants into pins: conda-forge's packages first, and then PyPI's around them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from trainops.errors import InputError
from trainops.images import conda, packages, projects, torch_builds, wheel_files
from trainops.images.lock import CondaPackage, Pins, Project, PythonPackage, Wanted
from trainops.images.scratch import scratch_folder


@dataclass(frozen=True)
class Provided:
    """A Python distribution in a conda package. Their names may differ, as torch and pytorch do."""

    package: CondaPackage
    name: str
    version: str
    requires: list[str]


def pins_for(wanted: Wanted, platform: str, python: Path) -> Pins:
    """`python`, of the wanted version, reads the metadata of source packages."""
    packages.check_logins(wanted, python)
    with scratch_folder() as folder:
        own, lines = _projects(wanted, python, folder)
        choice = torch_builds.choose(torch_builds.Choice(wanted, platform, python).adding(*lines))
        pins = _with_conda(choice, folder)
    names = {project.name for project in own}
    pinned = [_checked(package) for package in pins.packages if package.name not in names]
    return pins.model_copy(update={"packages": pinned, "projects": own})


def _projects(wanted: Wanted, python: Path, folder: Path) -> tuple[list[Project], list[str]]:
    """The job's own packages, and requirements that show them to uv as empty wheels."""
    found, lines = {}, []
    for source in wanted.access.projects:
        project, requires = projects.describe(source, wanted.access, python)
        wheel = wheel_files.write_empty(project.name, project.version, requires, folder)
        extras = f"[{','.join(source.extras)}]" if requires else ""
        lines.append(f"{project.name}{extras} @ {wheel.as_uri()}")
        found[project.name] = project
    return [found[name] for name in sorted(found)], lines


def _with_conda(choice: torch_builds.Choice, folder: Path) -> Pins:
    specs = [*choice.wanted.conda, *choice.specs]
    interpreter, others = conda.solve_environment(choice.wanted.python, specs, choice.platform)
    choice, others = torch_builds.without_unchosen(choice, others)
    if not (specs and choice.wanted.requirements):
        return Pins(conda=interpreter, conda_packages=others, packages=choice.resolve())
    provided = list(_provided([*interpreter, *others], folder / "prefix"))
    named = set(map(conda.name_in, specs))
    pinned = choice.resolve(_around(provided, named, folder / "provided"))
    # As pip would, PyPI replaces a package that conda-forge brought only as a dependency.
    chosen = {package.name: "" if package.url else package.version for package in pinned}
    replaced = [
        each.package
        for each in provided
        if each.package.name not in named and chosen.get(each.name, each.version) != each.version
    ]
    kept = {each.name for each in provided if each.package not in replaced}
    return Pins(
        conda=[package for package in interpreter if package not in replaced],
        conda_packages=[package for package in others if package not in replaced],
        packages=[package for package in pinned if package.name not in kept],
    )


def _provided(conda_packages: Sequence[CondaPackage], prefix: Path) -> Iterator[Provided]:
    """Install the packages, since only their files tell what they hold. The cache keeps them."""
    conda.install(conda_packages, prefix)
    for package in conda_packages:
        record = json.loads((prefix / "conda-meta" / f"{package.stem}.json").read_bytes())
        tops = {Path(*Path(name).parts[:4]) for name in record["files"]}
        for top in sorted(top for top in tops if top.match("site-packages/*.*-info")):
            found = Distribution.at(prefix / top)
            try:
                name, version = canonicalize_name(found.name), str(Version(found.version))
            except (InvalidVersion, KeyError, TypeError):
                continue  # No installer would see it either.
            yield Provided(package, name, version, found.requires or [])


def _around(provided: Sequence[Provided], named: Collection[str], folder: Path) -> packages.Hints:
    """Show conda's packages to uv as empty wheels. It must keep the named ones."""
    folder.mkdir()
    hints = packages.Hints(lines=[f"--find-links {folder.as_uri()}"])
    for each in provided:
        is_named = each.package.name in named
        version = torch_builds.labelled(each.name, each.version) if is_named else each.version
        wheel = wheel_files.write_empty(each.name, version, each.requires, folder)
        if is_named:
            hints.constraints.append(f"{each.name} @ {wheel.as_uri()}")
        else:
            hints.preferred.append(f"{each.name}=={version}")
    return hints


def _checked(package: PythonPackage) -> PythonPackage:
    if not (package.sha256 or re.match(r"git\+.*@[0-9a-f]{40,64}(#|$)", package.url)):
        problem = f"{package.requirement} has neither a hash nor a commit to be pinned by"
        raise InputError.at("requirements", problem, "Name a wheel of it, or its git repository.")
    return package
