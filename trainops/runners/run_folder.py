"""A run's own copy of its job, so that editing the job never changes a run."""

import shutil
from pathlib import Path

from trainops.config.job import Job
from trainops.frameworks import runtime_packages
from trainops.images.code import copy_code, copy_runtime
from trainops.images.lock import FILE_NAME, Lock


def populate(run_dir: Path, job: Job, lock: Lock | None) -> None:
    code = run_dir / "code"
    if job.folder != code:
        shutil.rmtree(code, ignore_errors=True)
        copy_code(job, code)
    if lock:
        lock.write(code / FILE_NAME)
    copy_runtime(runtime_packages(job), run_dir / "runtime")
    for name in ("data", "output"):
        (run_dir / name).mkdir(exist_ok=True)
