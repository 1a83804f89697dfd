"""Puts a Docker image on a host, and looks into it."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from trainops import tools
from trainops.errors import InputError
from trainops.runners.agent import IMPORT_SECONDS
from trainops.runners.ssh.connection import Connection

RUN = ("docker", "run", "--rm", "--pull=never", "--network=none", "--entrypoint=sh", "--")
KILLED = 137
INSPECT = """
command -v python3.7 || command -v python3 || echo
ls -d /usr/local/Ascend/*/ /usr/local/Ascend/*/set_env.sh 2>/dev/null; true
"""
CANN_FOLDERS = ("cann", "ascend-toolkit", "nnae")


@dataclass(frozen=True)
class HostImage:
    reference: str
    python: str
    """Empty if it has none."""
    has_cann: bool
    scripts: list[str]


def pull_image(
    host: Connection, name: str, registry: str, where: str, tell: Callable[[str], None]
) -> HostImage:
    """Find or pull an image. A name with no registry is tried in ours, never on the internet."""
    first, slash, _ = name.partition("/")
    has_registry = slash and ("." in first or ":" in first or first == "localhost")
    choices = [name] if has_registry or not registry else [name, f"{registry}/{name}"]
    for reference in choices:
        if found := _inspect(host, reference):
            return found
    if not (has_registry or registry):
        remedy = "Bring it there with `docker load`, or name its registry."
        raise InputError.at(where, f"{host.name} has no image {name}", remedy)
    said = _pull(host, choices[-1], tell)
    if found := _inspect(host, choices[-1]):
        return found
    problem = f"{host.name} has no image {name}, and cannot pull one: {said}"
    raise InputError.at(where, problem, "Check the name, or bring it there with `docker load`.")


def try_command(host: Connection, reference: str, words: list[str]) -> tuple[int, str]:
    """Run a command in the image, with no device. The status is negative if a limit ended it."""
    script = f'cd / && timeout -s KILL {IMPORT_SECONDS} "$@" 2>&1'
    done = host.ssh.attempt(*RUN, reference, "-c", script, "sh", *words)
    said = (done.stdout + done.stderr).decode(errors="replace")
    return -1 if done.returncode == KILLED else done.returncode, said


def _pull(host: Connection, reference: str, tell: Callable[[str], None]) -> str:
    """Pull an image, counting its layers as they arrive. Return the last thing Docker said."""
    command, wanted, done, last = host.ssh.command("docker", "pull", "--", reference), 0, 0, ""
    with subprocess.Popen(
        command,
        env=host.ssh.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as pull:
        for line in pull.stdout or ():
            last = line.decode(errors="replace").strip() or last
            wanted += line.endswith(b": Pulling fs layer\n")
            done += line.endswith(b": Pull complete\n")
            tell(f"{host.name} is pulling the image: {done} of {wanted} layers")
    return last


def _inspect(host: Connection, reference: str) -> HostImage | None:
    """Find an image's Python and CANN. Return None if the host does not have the image."""
    try:
        done = host.ssh.attempt(*RUN, reference, "-c", INSPECT)
    except FileNotFoundError as error:
        raise tools.missing("docker") from error
    if b"No such image" in done.stderr:
        return None
    if done.returncode != 0:
        remedy = "The login user needs Docker without sudo. playbooks/trainers.yml sets that up."
        raise InputError.at(
            host.name, f"cannot run {reference}: {_first_line(done.stderr)}", remedy
        )
    python, *found = done.stdout.decode().splitlines()
    by_folder = {PurePosixPath(path).parts[4]: path for path in sorted(found)}
    cann = [by_folder[name] for name in CANN_FOLDERS if name in by_folder][:1]
    scripts = [path for path in (*cann, by_folder.get("tfplugin", "")) if path.endswith(".sh")]
    return HostImage(reference, python, bool(cann), scripts)


def _first_line(stderr: bytes) -> str:
    return "".join(stderr.decode(errors="replace").strip().splitlines()[:1])
