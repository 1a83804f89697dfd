"""Turn what a job wants into pins: conda-forge's packages first, and then PyPI's around them."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from trainops.images import conda, packages, torch_builds, wheel_files
from trainops.images.lock import CondaPackage, Pins, Wanted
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
    choice = torch_builds.choose(wanted, platform, python)
    wanted, torch_specs = choice.wanted, choice.specs
    interpreter, others = conda.solve_environment(wanted.python, torch_specs, platform)
    if not (others and wanted.requirements):
        pinned = packages.resolve(wanted, platform, python)
        return Pins(conda=interpreter, conda_packages=others, packages=pinned)
    with scratch_folder() as folder:
        provided = list(_provided([*interpreter, *others], folder / "prefix"))
        named = set(map(conda.name_in, torch_specs))
        pinned = packages.resolve(wanted, platform, python, _around(provided, named, folder))
    # As pip would, PyPI replaces a package that conda-forge brought only as a dependency.
    chosen = {package.name: package.version for package in pinned}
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
