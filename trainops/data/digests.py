"""The digest of a file's or a folder's content. A file is read again only if it has changed."""

import hashlib
import json
import os
import time
from pathlib import Path

from trainops import paths
from trainops.config.checksums import sha256
from trainops_supervisor import folder

# A file written this recently could change again without its time changing.
SETTLED_NANOSECONDS = 2 * 10**9


def content_digest(path: Path) -> str:
    memo = str(paths.cache() / "digests" / f"{hashlib.sha256(bytes(path)).hexdigest()[:32]}.json")
    known, kept, whole = folder.read(memo) or {}, {}, []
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
