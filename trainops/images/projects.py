"""Packages whose source is part of the job's code, as with `pip install -e .`.

The environment gets only a project's name, version and commands, and a .pth file that leads into
the code of whichever run uses it. So an edit changes neither the lock nor the environment.
"""

import os
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from trainops.errors import InputError
from trainops.images import packages, wheel_files
from trainops.images.access import Access, SourceProject
from trainops.images.lock import Project, PythonPackage
from trainops.images.scratch import scratch_folder

CODE_VARIABLE = "TRAINOPS_CODE_DIR"


def describe(source: SourceProject, access: Access, python: Path) -> tuple[Project, list[str]]:
    """The project, and those of its requirements that only its build backend knows."""
    if not source.version:
        return _ask_backend(source, access, python)
    try:
        version = str(Version(source.version))
    except InvalidVersion:
        where, remedy = Path(source.path, "pyproject.toml"), "Write it like 0.1.0."
        raise InputError.at(where, f'"{source.version}" is not a version', remedy) from None
    roots, points = list(source.roots), source.entry_points
    return Project(name=source.name, version=version, roots=roots, entry_points=points), []


def install(projects: Sequence[Project], python: Path, *options: str) -> None:
    if projects:
        with scratch_folder() as folder:
            (folder / "wheels").mkdir()
            for project in projects:
                _write_wheel(project, folder / "wheels")
            pins = [PythonPackage(requirement=project.name, sha256=[]) for project in projects]
            packages.install_from(folder, pins, python, *options)


def _write_wheel(project: Project, folder: Path) -> None:
    code = f"os.environ.get({CODE_VARIABLE!r})"
    lines = (
        f"import os, sys; {code} and sys.path.append(os.path.normpath({code} + {'/' + root!a}))"
        for root in project.roots
    )
    files = {f"_{project.name}.pth": wheel_files.lines(*lines)}
    wheel_files.write_empty(project.name, project.version, [], folder, files, project.entry_points)


def _ask_backend(source: SourceProject, access: Access, python: Path) -> tuple[Project, list[str]]:
    top = access.places[source.path].resolve()
    with scratch_folder() as target:
        packages.install_editable(top, target, python, access)
        (found,) = distributions(path=[str(target)])
        lines = [line for file in target.glob("*.pth") for line in file.read_text().splitlines()]
        inside = [Path(line).relative_to(top) for line in lines if Path(line).is_relative_to(top)]
        roots = [os.path.normpath(Path(source.path, root)) for root in inside or [Path()]]
        project = Project(
            name=canonicalize_name(found.name),
            version=found.version,
            roots=list(source.roots) or roots,
            entry_points=found.read_text("entry_points.txt") or "",
        )
        return project, (found.requires or []) if source.has_unread_dependencies else []
