"""Puts a job's Python and its Docker image on hosts."""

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
from trainops.images import bytecode, python_env
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import PLATFORMS, Lock
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.runner import SshRunner

# Whoever renames first wins, so two deploys may race.
PUT_IN_PLACE = """
[ -e "$1/bin/python" ] || { rm -rf -- "$1"; mv -T -- "$0" "$1"; }
rm -rf -- "$0"; [ -e "$1/bin/python" ]
"""
INSPECT = """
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
    """Lock the job's Python for these hosts, and return where it belongs on them."""
    machines = {runner.connection(host).facts.machine for host in hosts}
    platform = next((name for name, machine in PLATFORMS.items() if {machine} == machines), None)
    if platform is None:
        remedy = f"A run's hosts are all {listing(PLATFORMS.values(), 'or all')}."
        raise InputError.at(listing(hosts), f"are {listing(sorted(machines))}", remedy)
    lock = python_env.lock_for(job, platform, BundleSource.of(runner.environment))
    if runner.is_this_machine:
        return HostPython(lock, platform, str(python_env.prefix_for(lock.platforms[platform])))
    name = lock.platforms[platform].digest()[:24]
    return HostPython(lock, platform, f"{runner.connection(hosts[0]).facts.work_dir}/python/{name}")


def install_python(
    runner: SshRunner, hosts: Sequence[str], python: HostPython, tell: Callable[[str], None]
) -> bool:
    """Build the Python here and send it, so hosts need no network. False if all had it."""
    source = BundleSource.of(runner.environment)
    if runner.is_this_machine:
        was_built = python_env.is_built(python.lock.platforms[python.platform])
        python_env.python_for(python.lock.platforms[python.platform], source)
        return not was_built
    pattern = glob.escape(python.executable)
    has_it = runner.on_each(hosts, lambda host: host.find(pattern))
    if not (lacking := [host for host in hosts if not has_it[host]]):
        return False
    paths.cache().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=paths.cache()) as folder:
        tell("building the Python environment")
        python_env.install_for_image(
            python.lock, python.platform, Path(folder), python.prefix, source
        )
        compiler = python_env.tool_python(python.lock, source)
        bytecode.compile_in_place(compiler, Path(folder, "packages"))
        tell(f"sending the Python environment to {listing(lacking)}")
        runner.on_each(
            runner.one_per_filesystem(lacking),
            lambda host: _send(host, Path(folder), python.prefix),
        )
    return True


def _send(host: Connection, built: Path, prefix: str) -> None:
    draft = f"{prefix}.{secrets.token_hex(4)}"
    pack = ["tar", "-cf", "-", "-C", f"{built}/python", ".", "-C", f"{built}/packages", "."]
    try:
        with host.unpacking(draft) as stream, subprocess.Popen(pack, stdout=subprocess.PIPE) as tar:
            assert tar.stdout is not None
            with suppress(BrokenPipeError):
                shutil.copyfileobj(tar.stdout, stream, 1 << 20)
        if tar.returncode != 0:
            raise StageError.at(built, "could not be read", "Run the command again.")
    except BaseException:
        host.ssh.attempt("rm", "-rf", "--", draft)
        raise
    host.ssh.run("sh", "-c", PUT_IN_PLACE, draft, prefix)


def pull_image(host: Connection, name: str, registry: str, where: str) -> HostImage:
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
    pulled = host.ssh.attempt("docker", "pull", "--quiet", "--", choices[-1])
    if pulled.returncode == 0 and (found := _inspect(host, choices[-1])):
        return found
    problem = f"{host.name} has no image {name}, and cannot pull one: {_first_line(pulled.stderr)}"
    raise InputError.at(where, problem, "Check the name, or bring it there with `docker load`.")


def _inspect(host: Connection, reference: str) -> HostImage | None:
    """Find an image's Python and CANN. Return None if the host does not have the image."""
    run = ("docker", "run", "--rm", "--pull=never", "--network=none", "--entrypoint=sh", "--")
    try:
        done = host.ssh.attempt(*run, reference, "-c", INSPECT)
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
