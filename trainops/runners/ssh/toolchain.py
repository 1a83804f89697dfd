"""The image stage on hosts: put a job's Python there, and its Docker image if it has one."""

import glob
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trainops import paths, tools
from trainops.config.job import Job
from trainops.errors import InputError, StageError, listing
from trainops.images import python_env
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import PLATFORMS, Lock
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.runner import SshRunner

# Whoever renames first wins, so two deploys may race.
PUT_IN_PLACE = '[ -e "$1" ] || mv -T -- "$0" "$1"; rm -rf -- "$0"; [ -e "$1" ]'
LOOK_INSIDE = """
command -v python3.7 || command -v python3 || echo
ls -d /usr/local/Ascend/*/ /usr/local/Ascend/*/set_env.sh 2>/dev/null; true
"""
CANN_FOLDERS = ("cann", "ascend-toolkit", "nnae")


@dataclass(frozen=True)
class HostPython:
    lock: Lock
    platform: str
    prefix: str

    @property
    def executable(self) -> str:
        return f"{self.prefix}/bin/python"

    @property
    def digest(self) -> str:
        return self.lock.platforms[self.platform].digest()


@dataclass(frozen=True)
class HostImage:
    reference: str
    python: str
    """Empty if it has none."""
    has_cann: bool
    scripts: list[str]


def python_on(runner: SshRunner, hosts: Sequence[str], job: Job) -> HostPython:
    """Where the job's Python belongs on these hosts."""
    machines = {runner.link(host).facts.machine for host in hosts}
    platform = next((name for name, machine in PLATFORMS.items() if {machine} == machines), None)
    if platform is None:
        remedy = f"A run's hosts are all {listing(PLATFORMS.values(), 'or all')}."
        raise InputError.at(listing(hosts), f"are {listing(sorted(machines))}", remedy)
    lock = python_env.lock_for(job, platform, BundleSource.of(runner.pool.environment))
    if runner.pool.is_this_machine:
        return HostPython(lock, platform, str(python_env.prefix_for(lock.platforms[platform])))
    name = lock.platforms[platform].digest()[:24]
    return HostPython(lock, platform, f"{runner.link(hosts[0]).facts.work_dir}/python/{name}")


def install_python(
    runner: SshRunner, hosts: Sequence[str], python: HostPython, tell: Callable[[str], None]
) -> bool:
    """False if every host had it. It is built here, so hosts need no network."""
    source = BundleSource.of(runner.pool.environment)
    if runner.pool.is_this_machine:
        was_built = python_env.is_built(python.lock.platforms[python.platform])
        python_env.python_for(python.lock.platforms[python.platform], source)
        return not was_built
    pattern = glob.escape(python.executable)
    has_it = runner.on_each(hosts, lambda link: link.find(pattern)[pattern])
    if not (lacking := [host for host in hosts if not has_it[host]]):
        return False
    paths.cache().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=paths.cache()) as folder:
        tell("building the Python environment")
        python_env.install_for_image(
            python.lock, python.platform, Path(folder), python.prefix, source
        )
        tell(f"sending the Python environment to {listing(lacking)}")
        runner.on_each(runner.apart(lacking), lambda link: _send(link, Path(folder), python.prefix))
    return True


def _send(link: Connection, built: Path, prefix: str) -> None:
    draft = f"{prefix}.{secrets.token_hex(4)}"
    pack = ["tar", "-cf", "-", "-C", f"{built}/python", ".", "-C", f"{built}/packages", "."]
    try:
        with link.sending(draft) as stream, subprocess.Popen(pack, stdout=subprocess.PIPE) as tar:
            assert tar.stdout is not None
            with suppress(BrokenPipeError):
                shutil.copyfileobj(tar.stdout, stream, 1 << 20)
        if tar.returncode != 0:
            raise StageError.at(built, "could not be read", "Run the command again.")
    except BaseException:
        link.ssh.attempt("rm", "-rf", "--", draft)
        raise
    link.ssh.run("sh", "-c", PUT_IN_PLACE, draft, prefix)


def pull_image(link: Connection, name: str, registry: str, where: str) -> HostImage:
    """A name with no registry is looked for on the host and in ours, and never on the internet."""
    first, slash, _ = name.partition("/")
    has_registry = slash and ("." in first or ":" in first or first == "localhost")
    choices = [name] if has_registry or not registry else [name, f"{registry}/{name}"]
    for reference in choices:
        if found := _look_inside(link, reference):
            return found
    if not (has_registry or registry):
        remedy = "Bring it there with `docker load`, or name its registry."
        raise InputError.at(where, f"{link.host} has no image {name}", remedy)
    pulled = link.ssh.attempt("docker", "pull", "--quiet", "--", choices[-1])
    if pulled.returncode == 0 and (found := _look_inside(link, choices[-1])):
        return found
    problem = f"{link.host} has no image {name}, and cannot pull one: {_said(pulled.stderr)}"
    raise InputError.at(where, problem, "Check the name, or bring it there with `docker load`.")


def _look_inside(link: Connection, reference: str) -> HostImage | None:
    """None if the host does not have it."""
    run = ("docker", "run", "--rm", "--pull=never", "--network=none", "--entrypoint=sh", "--")
    try:
        done = link.ssh.attempt(*run, reference, "-c", LOOK_INSIDE)
    except FileNotFoundError as error:
        raise tools.missing("docker") from error
    if b"No such image" in done.stderr:
        return None
    if done.returncode != 0:
        remedy = "The login user needs Docker without sudo. playbooks/trainers.yml sets that up."
        raise InputError.at(link.host, f"cannot run {reference}: {_said(done.stderr)}", remedy)
    python, *found = done.stdout.decode().splitlines()
    by_folder = {PurePosixPath(path).parts[4]: path for path in sorted(found)}
    cann = [by_folder[name] for name in CANN_FOLDERS if name in by_folder][:1]
    scripts = [path for path in (*cann, by_folder.get("tfplugin", "")) if path.endswith(".sh")]
    return HostImage(reference, python, bool(cann), scripts)


def _said(stderr: bytes) -> str:
    return "".join(stderr.decode(errors="replace").strip().splitlines()[:1])
