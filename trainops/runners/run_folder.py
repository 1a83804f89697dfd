"""A run's own copy of its job, so that editing the job never changes a run."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path

from trainops.config.job import Job
from trainops.frameworks import runtime_packages
from trainops.images.code import copy_code, copy_runtime
from trainops.images.lock import FILE_NAME, Lock


def fill(run_dir: Path, job: Job, lock: Lock | None) -> None:
    code = run_dir / "code"
    if job.folder != code:
        shutil.rmtree(code, ignore_errors=True)
        copy_code(job, code)
    if lock:
        lock.write(code / FILE_NAME)
    copy_runtime(runtime_packages(job), run_dir / "runtime")
    for name in ("data", "output"):
        (run_dir / name).mkdir(exist_ok=True)


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


def commit(folder: Path) -> str | None:
    """The commit that the job's folder is at, with `-dirty` if the repository has changes."""
    command = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        done = subprocess.run(
            [*command, "--exclude=*"], capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        return None
    return done.stdout.strip() or None
