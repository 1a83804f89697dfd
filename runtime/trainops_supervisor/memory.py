"""Whether the kernel killed a process for lack of memory. Its exit code cannot say."""

import re
from typing import Optional

GROUP = "/sys/fs/cgroup/"


def kills() -> int:
    match = re.search(r"oom_kill (\d+)", _read("memory.events", "memory/memory.oom_control"))
    return int(match.group(1)) if match else 0


def limit() -> Optional[int]:
    text = _read("memory.max", "memory/memory.limit_in_bytes").strip()
    return int(text) if text.isdigit() and int(text) < 1 << 60 else None


def _read(*names: str) -> str:
    """Read the first of these control-group files that exists: version 2, then version 1."""
    for name in names:
        try:
            with open(GROUP + name) as file:
                return file.read()
        except OSError:
            continue
    return ""
