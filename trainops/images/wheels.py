"""Wheels: building our common_io, and fetching what a wheel needs for another machine."""

import hashlib
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Sequence
from email import message_from_bytes
from pathlib import Path

from packaging.requirements import Requirement

from trainops import paths
from trainops.config.bundle import drafting
from trainops.errors import InputError
from trainops.images import packages, wheel_files

RUNTIME = paths.SOURCE / "runtime"
TAG = "py3-none-any"
# What runs on a host as old as CentOS 7. pip adds the older names of the first.
MANYLINUX = ("manylinux2014", "manylinux_2_17", "manylinux_2_12", "manylinux_2_5")


def build_common_io() -> Path:
    """Our wheel, in the cache. The same sources give the same bytes, with no build backend."""
    project = tomllib.loads((RUNTIME / "pyproject.toml").read_text())["project"]
    stem = f"{project['name'].replace('-', '_')}-{project['version']}"
    files = {
        path.relative_to(RUNTIME).as_posix(): path.read_bytes()
        for package in ("common_io", "trainops_files")
        for path in sorted((RUNTIME / package).rglob("*.py"))
    }
    files[f"{stem}.dist-info/METADATA"] = wheel_files.lines(
        "Metadata-Version: 2.1",
        f"Name: {project['name']}",
        f"Version: {project['version']}",
        f"Summary: {project['description']}",
        f"License: {project['license']}",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
    )
    files[f"{stem}.dist-info/WHEEL"] = wheel_files.lines(
        "Wheel-Version: 1.0", "Generator: trainops", "Root-Is-Purelib: true", f"Tag: {TAG}"
    )
    return _cached(f"{stem}-{TAG}.whl", wheel_files.pack(stem, files))


def _cached(name: str, content: bytes) -> Path:
    path = paths.cache() / "wheels" / hashlib.sha256(content).hexdigest()[:24] / name
    if not path.exists():
        with drafting(path, path.parent) as draft:
            draft.write_bytes(content)
    return path


def requirements_of(wheel: Path) -> list[Requirement]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            [name] = (n for n in archive.namelist() if n.partition(".dist-info/")[2] == "METADATA")
            metadata = message_from_bytes(archive.read(name))
        return [Requirement(line) for line in metadata.get_all("Requires-Dist", [])]
    except (zipfile.BadZipFile, ValueError) as error:
        remedy = "Get the file again: a failed download may have saved an error page."
        raise InputError.at(wheel.name, "is not a wheel", remedy) from error


def fetch(
    requirements: Sequence[Requirement], python: str, abi: str, machine: str, target: Path
) -> None:
    """Write a zip of these packages and all that they need, as installed on a Linux host."""
    with tempfile.TemporaryDirectory() as folder:
        if requirements:
            _install(requirements, python, abi, machine, folder)
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for path in sorted(Path(folder).rglob("*")):
                name = path.relative_to(folder)
                if path.is_file() and name.parts[0] != "bin":  # Scripts name this machine's Python.
                    archive.write(path, name)


def _install(
    requirements: Sequence[Requirement], python: str, abi: str, machine: str, folder: str
) -> None:
    where, version = f"packages for Python {python} on {machine}", f"--python-version={python}"
    # uv pins them, since pip would judge markers by the Python that runs it.
    target = f"--python-platform={machine}-manylinux2014"
    options = ("--only-binary=:all:", f"--python={sys.executable}", version, target)
    pins = packages.uv_compile(where, requirements, *options, unsolvable="Use a later Python.")
    # pip installs them, since uv cannot be told an ABI, and takes 2.7 for a narrow build.
    if pins.split():
        packages.run_pip(
            where,
            *("install", f"--target={folder}", "--no-compile", version, f"--abi={abi}"),
            *(f"--platform={name}_{machine}" for name in MANYLINUX),
            *pins.split(),
        )
