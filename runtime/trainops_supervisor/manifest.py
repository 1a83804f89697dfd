"""A model's manifest: the size and SHA-256 of each file, the metrics, and what made it."""

import hashlib
import json
import os
import time
from typing import Callable, List, Optional

from trainops_supervisor import folder, state
from trainops_supervisor.folder import Json

FORMAT = 1
CHUNK = 1 << 20
REPORT_BYTES = 64 << 20
SHAPE: state.Shape = {
    "format": state.one_of(FORMAT),
    "files": state.by_name(state.having({"size": state.count, "sha256": state.text})),
}


def sha256(path: str, on_progress: Callable[[], None] = lambda: None) -> str:
    digest, buffer = hashlib.sha256(), memoryview(bytearray(CHUNK))
    with open(path, "rb", buffering=0) as file:
        while True:
            size = file.readinto(buffer)
            if not size:
                return digest.hexdigest()
            digest.update(buffer[:size])
            if file.tell() % REPORT_BYTES < size:
                on_progress()


def write(path: str, plan: Json, models: List[str], metrics: Json, files: Json) -> None:
    about, lock = plan.get("about", {}), os.path.join(plan["work_dir"], "job.lock")
    content = {
        "format": FORMAT,
        "run": about.get("id"),
        "job": about.get("job"),
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "models": models,
        "metrics": metrics,
        "lineage": dict(
            plan.get("lineage", {}), lock=sha256(lock) if os.path.isfile(lock) else None
        ),
        "files": files,
    }
    folder.retry_on_full_disk(lambda: folder.write(path, content))


def parse(data: bytes, digest: str) -> Optional[Json]:
    """Return a manifest if it has this SHA-256, and names only files inside the output."""
    if hashlib.sha256(data).hexdigest() != digest:
        return None
    try:
        content: Json = json.loads(data.decode())
    except ValueError:
        return None
    is_sound = state.having(SHAPE)(content) and all(map(_is_inside, content["files"]))
    return content if is_sound else None


def damaged_files(
    output_dir: str,
    files: Json,
    by_size: bool = False,
    on_progress: Callable[[], None] = lambda: None,
) -> List[str]:
    """Return the names of those of a manifest's files that are missing or have changed."""

    def is_whole(name: str) -> bool:
        path, wanted = folder.path_of(output_dir, name), files[name]
        on_progress()
        try:
            if not (folder.exists(path) and os.path.isfile(path)):
                return False
            with open(path, "rb", buffering=0) as file:  # NFS may give an old size until then.
                if os.fstat(file.fileno()).st_size != wanted["size"]:
                    return False
            return by_size or wanted["sha256"] == sha256(path, on_progress)
        except OSError:
            return False

    return [name for name in files if not is_whole(name)]


def _is_inside(name: str) -> bool:
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))
