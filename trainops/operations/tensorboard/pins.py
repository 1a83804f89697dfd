"""The lock of TensorBoard's own Python environment. Run this module to update it."""

from pathlib import Path
from typing import Literal

from trainops.errors import InputError, listing
from trainops.images.lock import (
    CondaPackage,
    Frozen,
    Lock,
    Pins,
    PythonPackage,
    Wanted,
    this_platform,
)
from trainops.images.python_env import make_lock
from trainops_supervisor import folder

LOCK = Path(__file__).with_name("tensorboard.lock")
# TensorBoard imports pkg_resources, which later setuptools no longer has.
WANTED = Wanted(python="3.11", requirements=["setuptools<81", "tensorboard==2.20.0"])
PLATFORMS = ("linux-64", "linux-aarch64", "osx-64", "osx-arm64")


class ToolLock(Frozen):
    """A lock whose packages are the same on every platform: their hashes cover every wheel."""

    format: Literal[1] = 1
    wanted: Wanted
    conda: dict[str, list[CondaPackage]]
    packages: list[PythonPackage]


def lock() -> Lock:
    own = ToolLock.model_validate_json(LOCK.read_bytes())
    platforms = {name: Pins(conda=each, packages=own.packages) for name, each in own.conda.items()}
    return Lock(wanted=own.wanted, platforms=platforms)


def pins() -> Pins:
    platforms = lock().platforms
    if this_platform() not in platforms:
        problem = f"has no Python for {this_platform()}"
        raise InputError.at(LOCK, problem, f"Use a machine that is {listing(platforms, 'or')}.")
    return platforms[this_platform()]


def relock() -> None:
    from trainops.images import conda

    fresh = ToolLock(
        wanted=WANTED,
        conda={name: conda.solve([f"python {WANTED.python}.*"], name) for name in PLATFORMS},
        packages=make_lock(WANTED, ["linux-64"]).platforms["linux-64"].packages,
    )
    folder.write(str(LOCK), fresh.model_dump())


if __name__ == "__main__":
    relock()
