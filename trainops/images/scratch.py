"""Folders for work in progress, which may take gigabytes, and must not outlast a killed command."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from trainops import paths


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It is beside the caches of conda and uv, so that installing is only linking."""
    top = paths.cache() / "scratch"
    top.mkdir(parents=True, exist_ok=True)
    for lock in top.glob("*.lock"):
        with suppress(Timeout, PermissionError), FileLock(lock, timeout=0):
            _remove(lock)
    with FileLock(lock := top / f"{secrets.token_hex(8)}.lock"):
        try:
            lock.with_suffix("").mkdir()
            yield lock.with_suffix("")
        finally:
            _remove(lock)


def _remove(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    lock.unlink(missing_ok=True)
