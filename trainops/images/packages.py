"""Python packages, through uv."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from trainops import paths, tools
from trainops.errors import InputError, StageError
from trainops.images.access import Access, split_url
from trainops.images.lock import PLATFORMS, Pins, PythonPackage, Wanted
from trainops.images.mirrors import pip_conf, trust, without_logins
from trainops.images.requirements.declared import is_url, name_of
from trainops.images.scratch import scratch_folder

GLIBC_MINOR = 28
MIRROR_REMEDY = "Check the network, or name a mirror in PIP_INDEX_URL."
LOGIN_REMEDY = "Check the login: in the URL, in the variables that it names, or in ~/.netrc."
NO_ACCESS = Access()
# What a failure may say, and what helps then.
REMEDIES = {
    r"Git operation failed": "Check the repository's address, its revision and your login.",
    r"401 Unauthorized|403 Forbidden": LOGIN_REMEDY,
    r"Hash mismatch|DO NOT MATCH THE HASHES": (
        "The file is not the one that was locked. If that is meant, run `invoke lock --upgrade`."
    ),
    r"Failed to build": "Fix the package's build, or name a wheel of it.",
}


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
    hints, access, sources = hints or Hints(), wanted.access, sources_on(wanted, platform)
    options = [f"--python={python}", platform_option(platform), "--generate-hashes", *hints.options]
    files = {
        "constraints": [*map(access.complete_line, wanted.constraints), *hints.constraints],
        "overrides": [*map(access.complete_line, wanted.overrides), *hints.overrides],
        "output-file": hints.preferred,  # uv keeps the versions in it where it can.
    }
    lines = [*map(access.complete_line, wanted.requirements), *hints.lines]
    remedy = f"Change the job's requirements or its Python version ({wanted.python})."
    with scratch_folder() as folder:
        folder.chmod(0o700)  # Its files may hold passwords.
        for option in filter(files.get, files):
            (folder / f"{option}.txt").write_text("\n".join(files[option]))
            options.append(f"--{option}={option}.txt")
        if sources:
            (folder / "pyproject.toml").write_text(_project_with(sources, access))
            options.append("pyproject.toml")
        options.append(f"--directory={folder}")
        text = uv_compile("requirements", lines, *options, unsolvable=remedy, access=access)
    return [
        PythonPackage(
            requirement=access.public_line(package.requirement),
            sha256=package.sha256,
            index=sources.get(package.name, ""),
        )
        for package in parse_pinned(text)
    ]


def check_logins(wanted: Wanted, python: Path) -> None:
    """Raise if one of the job's indexes refuses its login. uv would go on to another index."""
    access = wanted.access
    own = [*access.values("--extra-index-url"), *access.values("--index-url")[-1:]]
    names = [line for line in wanted.requirements if not split_url(line)[1]]
    for index in filter(is_url, [*own, *wanted.sources.values()] if names else []):
        options = ("-", "--no-deps", "--index-strategy=first-index", f"--python={python}")
        done = _run_uv(access.starting_with(index), "compile", *options, stdin=name_of(names[0]))
        if "401 Unauthorized" in done.stderr:
            raise InputError.at(index, "refuses the login (401)", LOGIN_REMEDY)


def sources_on(wanted: Wanted, platform: str) -> dict[str, str]:
    """The packages that are tied to an index on this platform."""
    tied = ((Requirement(key), index) for key, index in wanted.sources.items())
    return {each.name: index for each, index in tied if applies(each, wanted.python, platform)}


def applies(requirement: Requirement, python: str, platform: str) -> bool:
    machine = {
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": PLATFORMS[platform],
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python,
    }
    return not requirement.marker or requirement.marker.evaluate(machine)


def _project_with(sources: dict[str, str], access: Access) -> str:
    """A pyproject.toml, since nothing else can tell uv to take a package from one index."""
    urls = sorted(set(sources.values()))
    lines = ["[project]", 'name = "trainops-job"', 'version = "0"']
    lines += [f"dependencies = {json.dumps(list(sources))}", "[tool.uv.sources]"]
    lines += [f'"{name}" = {{ index = "own-{urls.index(url)}" }}' for name, url in sources.items()]
    for number, url in enumerate(map(access.complete, urls)):
        lines += ["[[tool.uv.index]]", f'name = "own-{number}"', f"url = {json.dumps(url)}"]
        lines += ["explicit = true"]
    return "\n".join(lines)


def uv_compile(
    where: str,
    requirements: Iterable[object],
    *options: str,
    unsolvable: str = "",
    access: Access = NO_ACCESS,
) -> str:
    """Run `uv pip compile`. `unsolvable` is the remedy if a conflict is the user's to fix."""
    stdin = "\n".join(map(str, requirements))
    done = _run_uv(access, "compile", "-", "--no-header", "--no-annotate", *options, stdin=stdin)
    if unsolvable and "No solution found" in done.stderr:
        raise InputError.at(where, _cause(done.stderr, access), _remedy(done.stderr, unsolvable))
    _check(done, where, access)
    return done.stdout


def platform_option(platform: str) -> str:
    return f"--python-platform={PLATFORMS[platform]}-manylinux_2_{GLIBC_MINOR}"


def parse_pinned(text: str) -> list[PythonPackage]:
    return [
        PythonPackage(requirement=found[0], sha256=re.findall(r"sha256:(\w+)", line))
        for line in text.replace("\\\n", " ").splitlines()
        if (found := re.match(r"\w\S*( @ \S+)?", line))
    ]


def install(pins: Pins, python: Path, *options: str) -> None:
    for group in pins.by_index():
        # A git commit has no hash. uv checks those that it is given, even without this option.
        has_commits = any(package.url.startswith("git+") for package in group.packages)
        strictly = [] if has_commits else ["--require-hashes"]
        arguments = ("install", *options, *strictly, "--no-deps", f"--python={python}", "-r", "-")
        done = _run_uv(group.access, *arguments, stdin=group.requirements_text())
        _check(done, "requirements", group.access)


def install_editable(project: Path, target: Path, python: Path, access: Access) -> None:
    options = ("--no-deps", "--no-sources", f"--python={python}", f"--target={target}")
    done = _run_uv(access, "install", *options, f"--editable={project.as_uri()}", stdin="")
    _check(done, paths.shown(project), access)


def install_from(
    folder: Path, packages: Sequence[PythonPackage], python: Path, *options: str
) -> None:
    """Install only from `folder`/wheels. Some were built by us, so hashes are not checked."""
    if not packages:
        return
    options += ("--offline", "--no-config", "--no-index", "--no-deps", f"--python={python}")
    options += (f"--find-links={folder / 'wheels'}", f"--cache-dir={folder / 'cache'}")
    done = subprocess.run(
        [find_uv_bin(), "pip", "install", "--color=never", *options, "-r", "-"],
        input="\n".join(each.name if each.url else each.requirement for each in packages),
        env={name: value for name, value in os.environ.items() if not name.startswith("UV_")},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        remedy = "Fix that, and run the command again."
        raise StageError.at("the bundle's packages", _cause(done.stderr, NO_ACCESS), remedy)


def _run_uv(access: Access, *arguments: str, stdin: str) -> subprocess.CompletedProcess[str]:
    if re.search(r"(?m)(^|@ )git\+", stdin):
        tools.require("git")
    options = ("--color=never", "--no-python-downloads", *pip_conf.uv_options())
    defaults = {"UV_CACHE_DIR": str(paths.cache() / "uv")}
    return subprocess.run(
        [find_uv_bin(), "pip", *arguments, *dict.fromkeys([*options, *access.uv_options()])],
        input=stdin,
        env=defaults | _variables(access),
        cwd="/",
        capture_output=True,
        text=True,
    )


def run_pip(where: str, *arguments: str, access: Access = NO_ACCESS) -> None:
    """Run pip on wheels only, without their dependencies."""
    options = ("--quiet", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check")
    done = subprocess.run(
        [sys.executable, "-m", "pip", *arguments, *options, "--no-input"],
        env=_variables(access) | {"PIP_REQUIRE_VIRTUALENV": "no", "PIP_USER": "no"},
        capture_output=True,
        text=True,
    )
    _check(done, where, access)


def _variables(access: Access) -> dict[str, str]:
    own = access.variables()
    return {**os.environ, **own, **pip_conf.variables(own), **trust.variables()}


def _check(done: subprocess.CompletedProcess[str], where: str, access: Access) -> None:
    if done.returncode != 0:
        tools.require_compiler(done.stderr)
        raise StageError.at(where, _cause(done.stderr, access), _remedy(done.stderr, MIRROR_REMEDY))


def _remedy(stderr: str, usual: str) -> str:
    return next((text for sign, text in REMEDIES.items() if re.search(sign, stderr)), usual)


def _cause(stderr: str, access: Access) -> str:
    lines = [line.strip(" ×╰─▶│├") for line in stderr.splitlines()]
    text = " ".join(line for line in lines if line and not line.startswith(("Using", "warning")))
    return without_logins(access.hide(text))[-1500:]
