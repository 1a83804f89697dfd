"""Python packages, through uv."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from uv import find_uv_bin

from trainops import paths, tools
from trainops.errors import InputError, StageError
from trainops.images.lock import PLATFORMS, Pins, PythonPackage, Wanted
from trainops.images.mirrors import pip_conf, trust, without_logins
from trainops.images.scratch import scratch_folder

GLIBC_MINOR = 28
MIRROR_REMEDY = "Check the network, or name a mirror in PIP_INDEX_URL."


@dataclass
class Hints:
    """What steers uv, besides the job's requirements."""

    lines: list[str] = field(default_factory=list)
    """More lines of requirements.txt."""
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    preferred: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)


def resolve(
    wanted: Wanted, platform: str, python: Path, hints: Hints | None = None
) -> list[PythonPackage]:
    """Pin the requirements. `python`, of the wanted version, reads source packages' metadata."""
    if not wanted.requirements:
        return []
    hints = hints or Hints()
    options = [f"--python={python}", platform_option(platform), "--generate-hashes", *hints.options]
    # uv keeps the versions in its output file where it can.
    files = {
        "constraints": hints.constraints,
        "overrides": hints.overrides,
        "output-file": hints.preferred,
    }
    remedy = f"Change the job's requirements or its Python version ({wanted.python})."
    with scratch_folder() as folder:
        for option in filter(files.get, files):
            (folder / f"{option}.txt").write_text("\n".join(files[option]))
            options.append(f"--{option}={option}.txt")
        lines = [*wanted.requirements, *hints.lines]
        options.append(f"--directory={folder}")
        return parse_pinned(uv_compile("requirements", lines, *options, unsolvable=remedy))


def uv_compile(
    where: str, requirements: Iterable[object], *options: str, unsolvable: str = ""
) -> str:
    """Run `uv pip compile`. `unsolvable` is the remedy if a conflict is the user's to fix."""
    stdin = "\n".join(map(str, requirements))
    done = _run_uv("compile", "-", "--no-header", "--no-annotate", *options, stdin=stdin)
    if unsolvable and "No solution found" in done.stderr:
        raise InputError.at(where, _cause(done.stderr), unsolvable)
    if done.returncode != 0:
        raise StageError.at(where, _cause(done.stderr), MIRROR_REMEDY)
    return done.stdout


def platform_option(platform: str) -> str:
    return f"--python-platform={PLATFORMS[platform]}-manylinux_2_{GLIBC_MINOR}"


def parse_pinned(text: str) -> list[PythonPackage]:
    return [
        PythonPackage(requirement=line.split()[0], sha256=re.findall(r"sha256:(\w+)", line))
        for line in text.replace("\\\n", " ").splitlines()
        if line[:1].isalnum()
    ]


def install(pins: Pins, python: Path, *options: str) -> None:
    if not pins.packages:
        return
    options += ("--require-hashes", "--no-deps", f"--python={python}")
    done = _run_uv("install", *options, "-r", "-", stdin=pins.requirements_text())
    if done.returncode != 0:
        tools.require_compiler(done.stderr)
        raise StageError.at("requirements", _cause(done.stderr), MIRROR_REMEDY)


def install_from(folder: Path, pins: Pins, python: Path, *options: str) -> None:
    """Install only from `folder`/wheels. Some were built by us, so hashes are not checked."""
    if not pins.packages:
        return
    options += ("--offline", "--no-config", "--no-index", "--no-deps", f"--python={python}")
    options += (f"--find-links={folder / 'wheels'}", f"--cache-dir={folder / 'cache'}")
    done = subprocess.run(
        [find_uv_bin(), "pip", "install", "--color=never", *options, "-r", "-"],
        input="\n".join(package.requirement for package in pins.packages),
        env={name: value for name, value in os.environ.items() if not name.startswith("UV_")},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        remedy = "Fix that, and run the command again."
        raise StageError.at("the bundle's packages", _cause(done.stderr), remedy)


def _run_uv(*arguments: str, stdin: str) -> subprocess.CompletedProcess[str]:
    options = ("--color=never", "--no-python-downloads", *pip_conf.uv_options())
    defaults = {"UV_CACHE_DIR": str(paths.cache() / "uv")}
    return subprocess.run(
        [find_uv_bin(), "pip", *arguments, *options],
        input=stdin,
        env=defaults | _variables(),
        cwd="/",
        capture_output=True,
        text=True,
    )


def run_pip(where: str, *arguments: str) -> None:
    """Run pip on wheels only, without their dependencies."""
    options = ("--quiet", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check")
    done = subprocess.run(
        [sys.executable, "-m", "pip", *arguments, *options, "--no-input"],
        env=_variables() | {"PIP_REQUIRE_VIRTUALENV": "no", "PIP_USER": "no"},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        raise StageError.at(where, _cause(done.stderr), MIRROR_REMEDY)


def _variables() -> dict[str, str]:
    return {**os.environ, **pip_conf.variables(), **trust.variables()}


def _cause(stderr: str) -> str:
    lines = [line.strip(" ×╰─▶│├") for line in stderr.splitlines()]
    text = " ".join(line for line in lines if line and not line.startswith(("Using", "warning")))
    return without_logins(text)[-1500:]
