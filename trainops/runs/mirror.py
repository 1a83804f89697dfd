"""Copies a launch's state and logs to this machine, from an agent beside the run's folder."""

import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainops_supervisor import folder


def mirror(
    ask: Callable[..., dict[str, Any]],
    source: str,
    copy: Path,
    launch: int,
    with_logs: bool,
    has_ended: bool = False,
) -> bool:
    """Returns whether the disk there is full. A launch that has ended is copied whole, and once."""
    reply: dict[str, Any] = {}
    marker = copy / f"mirrored-{launch}"
    (copy / "logs").mkdir(parents=True, exist_ok=True)
    while not (has_ended and marker.exists()):
        sizes = {path.name: path.stat().st_size for path in copy.glob("logs/*.log")}
        state = copy.glob(f"launches/{launch}/**/*.json")
        crcs = {str(path.relative_to(copy)): zlib.crc32(path.read_bytes()) for path in state}
        reply = ask(
            "look", run=source, launch=launch, crcs=crcs, sizes=sizes if with_logs else None
        )
        for name, text in reply["logs"].items():
            # At its offset, since another command may be copying the same bytes.
            descriptor = os.open(copy / "logs" / Path(name).name, os.O_WRONLY | os.O_CREAT, 0o644)
            os.pwrite(descriptor, text.encode("latin-1"), sizes.get(name, 0))
            os.close(descriptor)
        for name, content in reply["state"].items():
            folder.write(str(copy / name), content, durable=False)
        if not (has_ended and reply["has_more"]):
            break
    if has_ended:
        marker.touch()
    return bool(reply.get("is_full"))
