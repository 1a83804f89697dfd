"""A launch's restarts, in order.json: why each came, and how long nothing trained."""

import time
from typing import Any, List

from trainops_supervisor import state
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json


def _is_time(value: Any) -> bool:
    return state.number(value) and 0 <= value < 1e11


_SHAPE = state.having(
    {
        "attempt": state.count,
        "reason": state.text,
        "since": _is_time,
        "until": state.optional(_is_time),
    }
)


def read(order: Json) -> List[Json]:
    """Each has the attempt that ended. `until` is when the next began, or None if it has not."""
    found = order.get("restarts")
    return list(filter(_SHAPE, found)) if isinstance(found, list) else []


def begun(order: Json, attempt: int, failure: Failure, since: float) -> List[Json]:
    """Return the list with this attempt's end. One that never trained ends the restart before."""
    others = [each for each in read(order) if each["attempt"] != attempt]
    others = [dict(each, until=each.get("until") or since) for each in others]
    return [*others, {"attempt": attempt, "reason": failure.reason, "since": since, "until": None}]


def ended(order: Json) -> List[Json]:
    return [dict(each, until=each.get("until") or time.time()) for each in read(order)]
