"""Python packages, through uv."""

import configparser
import os
import re
import subprocess
from pathlib import Path

from uv import find_uv_bin

from trainops import paths, tools
from trainops.errors import InputError, StageError
from trainops.images.lock import PLATFORMS, Pins, PythonPackage, Wanted

PIP_CONFIGS = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
MIRROR_REMEDY = "Check the network, or name a mirror in PIP_INDEX_URL."


def resolve(wanted: Wanted, platform: str, python: Path) -> list[PythonPackage]:
    """`python` is of the wanted version. It reads the metadata of packages that have no wheel."""
    if not wanted.requirements:
        return []
    done = run_uv(
        "compile",
        "-",
        f"--python={python}",
        f"--python-platform={PLATFORMS[platform]}-manylinux_2_28",
        *("--generate-hashes", "--no-header", "--no-annotate"),
        stdin="\n".join(wanted.requirements),
    )
    if "No solution found" in done.stderr:
        remedy = f"Change the job's requirements or its Python version ({wanted.python})."
        raise InputError.at("requirements", cause_of(done.stderr), remedy)
    if done.returncode != 0:
        raise StageError.at("requirements", cause_of(done.stderr), MIRROR_REMEDY)
    return [
        PythonPackage(requirement=line.split()[0], sha256=re.findall(r"sha256:(\w+)", line))
        for line in done.stdout.replace("\\\n", " ").splitlines()
        if line[:1].isalnum()
    ]


def install(pins: Pins, python: Path, *options: str) -> None:
    if not pins.packages:
        return
    options += ("--require-hashes", "--no-deps", f"--python={python}")
    done = run_uv("install", *options, "-r", "-", stdin=pins.requirements_text())
    if done.returncode != 0:
        tools.require_compiler(done.stderr)
        raise StageError.at("requirements", cause_of(done.stderr), MIRROR_REMEDY)


def compile_bytecode(python: Path, prefix: Path) -> None:
    """uv writes none, and a process that cannot keep it compiles at every start."""
    libraries = prefix.glob("lib/python*/site-packages")
    compile_all = ["-m", "compileall", "-qq", "-j0", "-x", "/tests?/"]
    subprocess.run([python, *compile_all, *set(map(Path.resolve, libraries))], capture_output=True)


def run_uv(*arguments: str, stdin: str) -> subprocess.CompletedProcess[str]:
    defaults = {"UV_CACHE_DIR": str(paths.cache() / "uv"), **_pip_mirror()}
    return subprocess.run(
        [find_uv_bin(), "pip", *arguments, "--color=never", "--no-python-downloads"],
        input=stdin,
        env=defaults | dict(os.environ),
        cwd="/",
        capture_output=True,
        text=True,
        check=False,
    )


def _pip_mirror() -> dict[str, str]:
    """uv does not read pip's settings, which is where most sites name their mirror."""
    config = configparser.RawConfigParser(strict=False)
    config.read([Path(name).expanduser() for name in PIP_CONFIGS])
    index = os.environ.get("PIP_INDEX_URL") or config.get("global", "index-url", fallback="")
    return {"UV_DEFAULT_INDEX": index} if index else {}


def cause_of(stderr: str) -> str:
    lines = [line.strip(" ×╰─▶│├") for line in stderr.splitlines()]
    text = " ".join(line for line in lines if line and not line.startswith(("Using", "warning")))
    return re.sub(r"//[^/@\s]+@", "//", text)[-1500:]
