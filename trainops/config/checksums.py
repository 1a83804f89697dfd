"""Checksums of files on this machine."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from trainops import paths
from trainops_store.journal import settled_stamp

WORTH_A_NOTE = 2**20
NOTE_SECONDS = 24 * 3600
"""A disk can spoil a file and leave its times as they were."""


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recent_sha256(path: Path) -> str:
    """From a note in the cache, if the file was read within a day and has not changed since."""
    status = path.stat()
    stamp = settled_stamp(status)
    if stamp is None or status.st_size < WORTH_A_NOTE:
        return sha256(path)
    note = paths.cache() / "checksums" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    with suppress(OSError, ValueError):
        checksum, _, noted = note.read_text().partition(" ")
        if noted == stamp and abs(time.time() - note.stat().st_mtime) < NOTE_SECONDS:
            return checksum
    checksum = sha256(path)
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(f"{checksum} {stamp}")
    return checksum
