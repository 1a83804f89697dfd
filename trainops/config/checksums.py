"""Checksums of files on this machine."""

import hashlib
import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from trainops import paths
from trainops_store.journal import settled_stamp
from trainops_supervisor import folder, state

SHA256 = "[0-9a-f]{64}"
SMALLEST_CACHED = 2**20
CACHE_SECONDS = 24 * 3600
"""A checksum expires, since a disk can corrupt a file without changing its times."""
# A file written this recently could change again without its time changing.
SETTLED_NANOSECONDS = 2 * 10**9


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recent_sha256(path: Path) -> str:
    """The SHA-256, from the cache if the file was read within a day and has not changed since."""
    status = path.stat()
    stamp = settled_stamp(status)
    if stamp is None or status.st_size < SMALLEST_CACHED:
        return sha256(path)
    note = paths.cache() / "checksums" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    with suppress(OSError, ValueError):
        checksum, _, noted = note.read_text().partition(" ")
        if noted == stamp and abs(time.time() - note.stat().st_mtime) < CACHE_SECONDS:
            return checksum
    checksum = sha256(path)
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(f"{checksum} {stamp}")
    return checksum


def content_digest(path: Path) -> str:
    """The digest of a file's or a folder's content. Only changed files are read again."""
    memo = str(paths.cache() / "digests" / f"{hashlib.sha256(bytes(path)).hexdigest()[:32]}.json")
    known = {k: v for k, v in (state.read(memo) or {}).items() if re.fullmatch(SHA256, str(v))}
    kept, whole = {}, []
    below = (Path(root, n) for root, _, names in os.walk(path, followlinks=True) for n in names)
    for file in sorted(below) if path.is_dir() else [path]:
        stat = file.stat()
        key = f"{stat.st_dev}:{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        if key not in known:
            known[key] = sha256(file)
        if stat.st_ctime_ns < time.time_ns() - SETTLED_NANOSECONDS:
            kept[key] = known[key]
        whole.append([str(file.relative_to(path)), known[key], os.access(file, os.X_OK)])
    folder.write(memo, kept, durable=False)
    return hashlib.sha256(json.dumps(whole).encode()).hexdigest()
