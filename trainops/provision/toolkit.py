"""trainops itself in a bundle: its wheel, its Python and packages, and their installer."""

import hashlib
import re
import shutil
import sys
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from trainops import paths
from trainops.config.bundle import Need
from trainops.config.checksums import sha256
from trainops.errors import InputError
from trainops.images import download, packages, python_env, wheel_files
from trainops.images.bundle_source import TOOLKIT
from trainops.images.lock import Lock, Pins, PythonPackage, Wanted
from trainops.installation import IS_CHECKOUT
from trainops.provision import programs

PYTHON = "3.11"
INSTALLER = Path(__file__).with_name("install.sh")
REQUIREMENTS = paths.SOURCE / "requirements.lock"


def needs(platforms: set[str]) -> list[Need]:
    found = [
        Need(INSTALLER.name, {}, _copy_installer, partial(sha256, INSTALLER)),
        # Under one name, so that a later release replaces it.
        Need(f"{TOOLKIT}trainops.whl", {}, _write_wheel, _fingerprint),
    ]
    for platform in sorted(platforms):
        about = {"python": PYTHON, "requirements": sha256(REQUIREMENTS)}
        mamba = partial(programs.copy_from_conda_forge, "micromamba >=2", "micromamba", platform)
        found += [
            Need(f"{TOOLKIT}{platform}/python.tar", about, partial(_write_python, platform)),
            Need(f"{TOOLKIT}{platform}/micromamba", {}, mamba),
        ]
    return found


def _copy_installer(target: Path) -> None:
    shutil.copyfile(INSTALLER, target)
    target.chmod(0o755)


def _write_wheel(target: Path) -> dict[str, str]:
    own = distribution("trainops")
    wheel_files.repack(own, _files(), target)
    return {"name": wheel_files.name_of(own)}


def _fingerprint() -> str:
    """Hash trainops' files. A checkout and the wheel made from it give the same hash."""
    code = sorted((name, sha256(path)) for name, path in _files().items() if "-info/" not in name)
    return hashlib.sha256(repr(code).encode()).hexdigest()


def _files() -> dict[str, Path]:
    files = wheel_files.installed_files(distribution("trainops"))
    if not IS_CHECKOUT:
        return files
    try:
        from hatchling.builders.wheel import WheelBuilder
    except ImportError as error:
        problem = "has no hatchling, which lists the files of trainops' wheel"
        raise InputError.at(sys.prefix, problem, "Run `make setup`.") from error
    listed = WheelBuilder(str(paths.SOURCE)).recurse_included_files()
    metadata = {name: path for name, path in files.items() if ".dist-info/" in name}
    return metadata | {file.distribution_path: Path(file.path) for file in listed}


def _write_python(platform: str, target: Path) -> None:
    bare = python_env.cached_interpreter(PYTHON, platform).platforms[platform]
    pins = Pins(conda=bare.conda, packages=_packages(bare.python_version, platform))
    download.write_archive(
        Lock(wanted=Wanted(python=PYTHON, requirements=[]), platforms={platform: pins}),
        platform,
        target,
    )


def _packages(python: str, platform: str) -> list[PythonPackage]:
    """requirements.lock, less the tools for working on trainops and what other systems need."""
    required = map(Requirement, distribution("trainops").requires or ())
    resolved = packages.uv_compile(
        "toolkit",
        (each for each in required if "extra" not in str(each.marker)),
        f"--constraints={REQUIREMENTS}",
        *(f"--python={sys.executable}", f"--python-version={python}"),
        packages.platform_option(platform),
    )
    chosen = {canonicalize_name(line) for line in re.findall(r"^\w\S+", resolved, re.M)}
    pinned = packages.parse_pinned(REQUIREMENTS.read_text())
    return [package for package in pinned if canonicalize_name(package.requirement) in chosen]
