"""`invoke lock`: pin a job's Python and packages in job.lock."""

from collections.abc import Sequence

from trainops.config.job import Job
from trainops.errors import Finding, listing, raise_on_errors
from trainops.images.lock import FILE_NAME, PLATFORMS, Lock, read_lock
from trainops.images.python_env import make_lock
from trainops.images.wanted import wanted_by


def lock_job(
    job: Job, platforms: Sequence[str], upgrade: bool, revisions: dict[str, str] | None = None
) -> tuple[Lock, bool]:
    """Write job.lock. Return it, and whether it changed. Pins that still fit are kept."""
    raise_on_errors(
        Finding("--platform", f'"{name}" is not a platform', f"Choose {listing(PLATFORMS, 'or')}.")
        for name in platforms
        if name not in PLATFORMS
    )
    path, wanted = job.folder / FILE_NAME, wanted_by(job)
    old = read_lock(path)
    names = sorted({*platforms, *(old.platforms if old else ())}) or ["linux-64"]
    kept = old.platforms if old and old.wanted == wanted and not upgrade else {}
    missing = [name for name in names if name not in kept]
    fresh = make_lock(wanted, missing).platforms if missing else {}
    lock = Lock(wanted=wanted, platforms=kept | fresh, revisions=revisions or {})
    if lock != old:
        lock.write(path)
    return lock, lock != old
