"""Download a Python and its packages into one archive, for a machine with no internet."""

import shutil
import sys
import tarfile
import tempfile
import tomllib
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from trainops import paths
from trainops.config.bundle import drafting
from trainops.config.checksums import sha256
from trainops.images import bundle_source, packages, python_env, wheel_files
from trainops.images.lock import PLATFORMS, Lock, Pins, PythonPackage

OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def write_archive(lock: Lock, platform: str, target: Path) -> dict[str, str]:
    """Write the archive, and return its index entry. A copy is cached for the next bundle."""
    pins = lock.platforms[platform]
    lock = Lock(wanted=lock.wanted, platforms={platform: pins})
    kept = paths.cache() / "archives" / f"{lock.digest()[:32]}.tar"
    checksum = kept.with_suffix(".sha256")
    with FileLock(kept.with_suffix(".lock")):
        if not (kept.exists() and checksum.exists() and checksum.read_text() == sha256(kept)):
            with drafting(kept, kept.parent) as draft:
                _fill_archive(lock, platform, draft)
            checksum.write_text(sha256(kept))
        shutil.copyfile(kept, target)
    return bundle_source.about(pins)


def _fill_archive(lock: Lock, platform: str, target: Path) -> None:
    from trainops.images import conda

    pins, folder = lock.platforms[platform], target.with_name("files")
    (folder / "wheels").mkdir(parents=True)
    lock.write(folder / bundle_source.LOCK_MEMBER)
    conda.download(pins.all_conda, folder / "conda")
    published = [package for package in pins.packages if package.is_wheel_file]
    for group in pins.only(package for package in pins.packages if not package.url).by_index():
        published += _with_wheels(group, platform)
    for group in pins.only(published).by_index():
        _download(group, platform, folder / "wheels")
    if others := [package for package in pins.packages if package not in published]:
        python = python_env.tool_python(lock)
        _build(pins.only(others), python, platform, folder / "wheels")
    with tarfile.open(target, "w") as tar:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            member = tarfile.TarInfo(file.relative_to(folder).as_posix())
            member.size = file.stat().st_size
            with file.open("rb") as content:
                tar.addfile(member, content)


def _with_wheels(pins: Pins, platform: str) -> list[PythonPackage]:
    """The packages for which the index has a pinned wheel that fits the platform."""
    pylock = packages.uv_compile(
        "requirements",
        (package.exact for package in pins.packages),
        *("--no-deps", "--format=pylock.toml", f"--python={sys.executable}"),
        *(f"--python-version={pins.python_version}", packages.platform_option(platform)),
        access=pins.access,
    )
    offered = {each["name"]: each.get("wheels", []) for each in tomllib.loads(pylock)["packages"]}
    numbers, abi, platforms = _target(pins, platform)
    taken = {
        *tags.cpython_tags(numbers, [abi], platforms),
        *tags.compatible_tags(numbers, abi.rstrip("m"), platforms),
    }

    def has_wheel(package: PythonPackage) -> bool:
        for wheel in offered[canonicalize_name(Requirement(package.requirement).name)]:
            name = wheel.get("name") or unquote(wheel.get("url") or wheel["path"]).split("/")[-1]
            digest = wheel.get("hashes", {}).get("sha256")  # Some mirrors list none.
            if digest in (None, *package.sha256) and taken & parse_wheel_filename(name)[3]:
                return True
        return False

    return list(filter(has_wheel, pins.packages))


def _target(pins: Pins, platform: str) -> tuple[tuple[int, int], str, list[str]]:
    """The version, ABI and platform tags of a Python, best first."""
    major, minor = map(int, pins.python_version.split(".")[:2])
    names = [
        name
        for glibc in range(packages.GLIBC_MINOR, 4, -1)
        for name in (f"manylinux_2_{glibc}", OLD_NAMES.get(glibc))
        if name
    ]
    abi = f"cp{major}{minor}{'m' if minor < 8 else ''}"
    return (major, minor), abi, [f"{name}_{PLATFORMS[platform]}" for name in (*names, "linux")]


def _download(pins: Pins, platform: str, folder: Path) -> None:
    """Download wheels with pip, since uv keeps none of those that it fetches."""
    _, abi, platforms = _target(pins, platform)
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as requirements:
        requirements.write(pins.requirements_text())
        requirements.flush()
        packages.run_pip(
            "requirements",
            *("download", f"--dest={folder}", "--require-hashes", f"-r{requirements.name}"),
            *(f"--python-version={pins.python_version}", f"--abi={abi}"),
            *(f"--platform={name}" for name in platforms),
            access=pins.access,
        )


def _build(pins: Pins, python: Path, platform: str, folder: Path) -> None:
    """Build wheels from source here, since that needs tools that an offline site lacks."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as prefix:
        packages.install(pins, python, f"--prefix={prefix}", packages.platform_option(platform))
        libraries = {str(path.resolve()) for path in Path(prefix).glob("lib*/*/site-packages")}
        for built in distributions(path=list(libraries)):
            target = folder / wheel_files.name_of(built)
            wheel_files.repack(built, wheel_files.installed_files(built), target)
