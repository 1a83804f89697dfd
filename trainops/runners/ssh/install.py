"""Puts a job's Python on hosts."""

import glob
import os
import secrets
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trainops.config.job import Job
from trainops.errors import InputError, StageError, listing
from trainops.images import bytecode, python_env
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import PLATFORMS, Lock
from trainops.images.scratch import scratch_folder
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.runner import SshRunner
from trainops.runners.ssh.spares import Spares
from trainops_supervisor import usage

# The files are hard links into the package caches. Another deploy that links one changes its
# ctime, and GNU tar then writes the whole archive but exits with this status.
FILE_CHANGED = 1
# Whoever renames first wins, so two deploys may race.
PUT_IN_PLACE = """
[ -e "$1/bin/python" ] || { rm -rf -- "$1"; mv -T -- "$0" "$1"; }
rm -rf -- "$0"; [ -e "$1/bin/python" ]
"""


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

    def hold(self, host: Connection, run_dir: str | None = None) -> None:
        """Keep `clean` from it while the connection lasts, and while the run's folder does."""
        host.call(usage.use, self.prefix + usage.SUFFIX, run_dir)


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
    spares: Spares, hosts: Sequence[str], python: HostPython, tell: Callable[[str], None]
) -> bool:
    """Build the Python here and send it, so hosts need no network. False if all had it."""
    runner, hosts = spares.runner, [*hosts, *spares.hosts]
    source = BundleSource.of(runner.environment)
    if runner.is_this_machine:
        was_built = python_env.is_built(python.lock.platforms[python.platform])
        python_env.python_for(python.lock.platforms[python.platform], source)
        return not was_built
    pattern = glob.escape(python.executable)
    runner.on_each(hosts, spares.tolerant(python.hold))
    lacks_it = runner.on_each(hosts, spares.tolerant(lambda host: not host.find(pattern)))
    if not (lacking := [host for host in hosts if lacks_it[host]]):
        return False
    with scratch_folder() as folder:
        tell("building the Python environment")
        python_env.install_for_image(python.lock, python.platform, folder, python.prefix, source)
        compiler = python_env.tool_python(python.lock, source)
        bytecode.compile_in_place(compiler, folder / "packages")
        if python.lock.platforms[python.platform].conda_packages:
            bytecode.compile_in_place(compiler, folder / "python")
        tell(f"sending the Python environment to {listing(lacking)}")
        spares.on_each_storage(lacking, lambda host: _send(host, folder, python.prefix))
    return True


def _send(host: Connection, built: Path, prefix: str) -> None:
    draft = f"{prefix}.{secrets.token_hex(4)}"
    pack = ["tar", "-cf", "-", "-C", f"{built}/python", ".", "-C", f"{built}/packages", "."]
    env = os.environ | {"TAR_OPTIONS": "--warning=no-file-changed"}  # As a flag, BSD's refuses it.
    try:
        with (
            host.unpacking(draft) as stream,
            subprocess.Popen(pack, env=env, stdout=subprocess.PIPE) as tar,
        ):
            assert tar.stdout is not None
            with suppress(BrokenPipeError):
                shutil.copyfileobj(tar.stdout, stream, 1 << 20)
        if tar.returncode not in (0, FILE_CHANGED):
            raise StageError.at(built, "could not be read", "Run the command again.")
    except BaseException:
        host.ssh.attempt("rm", "-rf", "--", draft)
        raise
    host.ssh.run("sh", "-c", PUT_IN_PLACE, draft, prefix)
