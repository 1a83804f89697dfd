"""What each of a launch's files must hold. One that does not is read as if it were not there.

A power cut can empty a file, and a job can write to its run's folder. Neither may crash a
supervisor, or a command that lists runs.
"""

import contextlib
import os
from typing import Any, Callable, Dict, Optional

from trainops_supervisor import folder
from trainops_supervisor.folder import Json

Check = Callable[[Any], bool]
Shape = Dict[str, Check]


def text(value: Any) -> bool:
    return isinstance(value, str)


def number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= 1.7976931348623157e308


def count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def _time(value: Any) -> bool:
    return number(value) and 0 <= value < 1e11


def optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def one_of(*choices: object) -> Check:
    return lambda value: value in choices


def list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def by_name(check: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def having(shape: Shape) -> Check:
    return lambda value: (
        isinstance(value, dict) and all(check(value.get(key)) for key, check in shape.items())
    )


METRICS = by_name(optional(number))
_TEXTS = optional(list_of(text))
_NAMED = list_of(having({"name": text}))

PHASES = ("gather", "train", "close", "halt")

_RESUME: Shape = {
    "attempt": count,
    "checkpoint": optional(text),
    "step": optional(count),
    "steps_lost": optional(count),
    "set_aside": list_of(text),
}
_LISTING: Shape = {
    "id": text,
    "found": by_name(having({"whole": list_of(text), "broken": by_name(text)})),
}

PLAN: Shape = {
    "format": count,
    **dict.fromkeys(("replicas", "opening", "closing"), _NAMED),
    "metric_patterns": list_of(having({"marker": text, "pairs": text})),
}
ORDER: Shape = {
    "attempt": count,
    "phase": one_of(*PHASES),
    "lead": optional(count),
    "moves": optional(count),
    "request": optional(text),
    "silent": _TEXTS,
    "hub": optional(having({"host": text, "port": lambda n: count(n) and n < 1 << 16, "id": text})),
    "started": optional(_time),
    "halted": optional(_time),
    "step": optional(text),
    "resume": optional(having({"checkpoint": optional(text), "port": optional(count)})),
    "resumes": optional(list_of(having(_RESUME))),
    "failures": optional(list_of(having({"attempt": count, "replica": text, "node": text}))),
    "pace": optional(having({"step": optional(number), "rate": optional(number)})),
}
REPORT: Shape = {
    "attempt": count,
    "state": one_of("idle", "running", "exited", "evicted", "replaced", "lost"),
    "exit_code": optional(lambda value: type(value) is int),
    "memory_limit": optional(count),
    "metrics": METRICS,
    "unreadable": optional(by_name(text)),
    "quotes": optional(by_name(text)),
    "lines": optional(count),
    "warning": optional(text),
    "last_lines": _TEXTS,
    "unfinished": _TEXTS,
    "log_bytes": optional(count),
    "node": optional(text),
    "killed": optional(text),
    "failed_rank": optional(having({"rank": count, "exit_code": number, "last_lines": _TEXTS})),
    "moved_in": optional(count),
    "checkpoints": optional(having(_LISTING)),
    "gave_way": optional(lambda value: count(value) and value < 100),
    "blocked": optional(having({"hub": text, "reason": text})),
}
STOP: Shape = {"by": optional(text), "drained_from": optional(text)}
SHORTAGE: Shape = {"process": text, "limit": optional(count)}
_FAILURE: Shape = {
    "code": text,
    "reason": text,
    "source": optional(text),
    "remedy": optional(text),
    "last_lines": _TEXTS,
}
VERDICT: Shape = {
    "state": one_of("succeeded", "failed", "stopped"),
    "failure": optional(having(_FAILURE)),
    "metrics": METRICS,
    "models": list_of(text),
    "attempts": count,
    "ended": _time,
    "warnings": _TEXTS,
    "manifest": optional(text),
}
ANNOUNCEMENT: Shape = {
    "promoted": one_of(True, False),
    "promotion_reason": optional(text),
    "warnings": list_of(text),
}


def read(path: str, shape: Optional[Shape] = None) -> Optional[Json]:
    """Return a file's content, or None if it is missing, unreadable or not of this shape."""
    with contextlib.suppress(OSError, folder.Damaged):
        content = folder.read(path)
        if having(shape or {})(content):
            return content
    return None


def is_damaged(path: str, shape: Shape) -> bool:
    return os.path.lexists(path) and read(path, shape) is None


def is_over(launch: folder.Launch) -> bool:
    """Whether the launch has its verdict, and the lead has done all that follows from it."""
    verdict = read(launch.verdict, VERDICT)
    if verdict is None or not verdict.get("has_announcement"):  # An older image's has none.
        return verdict is not None
    return bool((read(launch.announcement, ANNOUNCEMENT) or {}).get("is_complete"))
