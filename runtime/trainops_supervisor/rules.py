"""Rules on metrics: `expect`, and `promote`, which may also name the current model's value."""

import operator
from decimal import Decimal
from typing import Iterator, Optional, Sequence

from trainops_supervisor.folder import Json
from trainops_supervisor.metrics import Readings, spelling

COMPARE = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}
MOST_LISTED = 20


def misses(rules: Sequence[Json], own: Readings, current: Optional[Json] = None) -> Iterator[str]:
    """Explain each rule that is not met. `current` is the promotion of the current model."""
    for rule in rules:
        name, wanted = rule["metric"], describe(rule)
        value = own.values.get(spelling(name, own.values))
        if value is None:
            yield "expected {}, but it {}".format(wanted, _why_absent(name, own))
            continue
        # In decimals, so that 0.898 is not below 0.9 - 0.002.
        limit = Decimal(repr(rule["value"]))
        if rule.get("factor") is not None:
            if current is None:
                continue
            theirs = current["metrics"].get(spelling(name, current["metrics"]))
            if theirs is None:
                yield "expected {}, but run {} has no {}".format(wanted, current["run"], name)
                continue
            limit += Decimal(repr(theirs)) * Decimal(repr(rule["factor"]))
            wanted += " (current is {}, from run {})".format(theirs, current["run"])
        if not COMPARE[rule["operator"]](Decimal(repr(value)), limit):
            yield "expected {}, but it is {}".format(wanted, value)


def describe(rule: Json) -> str:
    """Write a rule as `auc >= current - 0.002`."""
    value, factor = rule["value"], rule.get("factor")
    limit = "{:g}".format(value)
    if factor is not None:
        limit = "current" if factor == 1 else "current * {:g}".format(factor)
        if value:
            limit += " {} {:g}".format("-" if value < 0 else "+", abs(value))
    return "{} {} {}".format(rule["metric"], rule["operator"], limit)


def _why_absent(name: str, own: Readings) -> str:
    if spelling(name, own.unreadable) in own.unreadable:
        return own.unreadable[spelling(name, own.unreadable)]
    if spelling(name, own.values) in own.values:
        return "is not a finite number"
    listed = ", ".join(list(own.values)[:MOST_LISTED]) or "nothing"
    return "was never reported (reported: {})".format(listed)
