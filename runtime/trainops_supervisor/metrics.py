"""Metrics: numbers as programs print them, and which value of a name counts."""

import math
import re
from typing import Dict, Iterable, Mapping, Optional

Metrics = Dict[str, Optional[float]]
"""None stands for NaN and infinity, which JSON lacks."""

STEP_NAMES = ("step", "global_step")
LOSS_NAME = r"(?:train(?:ing)?[_/.-])?loss|train_loss_(?:step|epoch)"

_WRAPPERS = r"""(?:['"\[]\s* | (?:tf\.|meta)?tensor\(
      (?:shape=[^=]*(?:=[^=]*){2}=\w+,\s* | shape=[^=]*=\w+,\svalue=\s*)?
    | (?:np\.|device)?(?:array|float\d+|int\d+)\( | <tf\.Tensor:[^>]{0,99}?numpy=){0,4}"""
NUMBER = (
    _WRAPPERS
    + r"""(?P<sign>[-+\u2212]?)(?:
      (?P<broken>\.?(?:[qs]?nan[qs]?|inf(?:inity)?)(?![a-z_]|-[a-z]) | 1\.\#[a-z]+ | \u221e)
    | (?P<grouped>[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)(?!\d)
    | (?P<plain>(?:\d+,\d+(?![.\d]) | \d+\.?\d* | \.\d+)(?:e[-+]?\d+)?)
    )"""
)
"""For re.VERBOSE and re.IGNORECASE. It matches `0.3`, `'nan'` and `tensor(0.3`, among others."""
_ALONE = re.compile(
    r"\s*" + NUMBER + r"""(?:\.0|\(ind\))?(?:[\s'"\])}>,;.%]* | [\]]*,\s[a-z_]+=.*)""", re.I | re.X
)


def value_of(match: "re.Match[str]") -> float:
    """Return the number in a match of NUMBER. `1,234` is over a thousand, and `0,85` under one."""
    if match.group("broken"):
        return math.nan
    grouped, plain = match.group("grouped", "plain")
    value = float(grouped.replace(",", "") if grouped else plain.replace(",", "."))
    return value if match.group("sign") in ("", "+") else -value


def parse(text: str) -> float:
    """Return the number that a text holds and nothing else, or raise ValueError."""
    match = _ALONE.fullmatch(text)
    if match is None:
        raise ValueError(text)
    return value_of(match)


def finite(value: float) -> Optional[float]:
    try:
        return value if math.isfinite(value) else None
    except OverflowError:
        return None


def is_loss(name: str) -> bool:
    return re.fullmatch(LOSS_NAME, name, re.I) is not None


def nan_loss(metrics: Metrics) -> Optional[str]:
    """Return the name of a loss that is NaN or infinite, if there is one."""
    return next((name for name, value in metrics.items() if value is None and is_loss(name)), None)


def spelling(name: str, names: Iterable[str]) -> str:
    """Return `name` as it is written among `names`, where its letter case may differ."""
    alike = [each for each in names if each.lower() == name.lower()]
    return name if name in alike or not alike else alike[-1]


class Readings:
    """The metrics that have been read, and what was found in place of those that could not be."""

    def __init__(
        self, values: Optional[Metrics] = None, unreadable: Optional[Mapping[str, str]] = None
    ) -> None:
        self.values: Metrics = dict(values or {})
        self.unreadable = dict(unreadable or {})
        """By name, a phrase such as `is null in metrics.json`."""

    def update(self, newer: "Readings") -> None:
        """Let `newer` win, also over other spellings, and also where it has no number."""
        values = {name.lower(): value for name, value in newer.values.items()}
        replaced = values.keys() | {name.lower() for name in newer.unreadable}
        for name in [name for name in self.values if name.lower() in replaced]:
            if name.lower() in values:
                self.values[name] = values[name.lower()]
            else:
                del self.values[name]
        self.unreadable = {n: t for n, t in self.unreadable.items() if n.lower() not in replaced}
        self.values.update(newer.values)
        self.unreadable.update(newer.unreadable)
