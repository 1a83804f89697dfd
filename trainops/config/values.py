"""Values as people write them: counts, sizes, durations, versions and rules."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from trainops.config.schema import Mistake
from trainops.config.sizes import bytes_in
from trainops.errors import did_you_mean, listing
from trainops_files import limits

NUMBER = r"(\d{1,18}(?:\.\d*)?|\.\d+)"
SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
TIME_PART = re.compile(NUMBER + r"\s*(days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)\s*")


def _text(value: object) -> str:
    if isinstance(value, dict | list) or value is None:
        raise Mistake("must be a single value", "Write it as `key: value`.")
    return str(value).strip()


def count(value: object) -> int:
    text = _text(value)
    if re.fullmatch(r"-\d+", text):
        raise Mistake(f"is negative ({text})", "Use 0 or more.")
    if not re.fullmatch(r"\+?(\d{1,18}|\d{1,3}([,_]\d{3}){1,5})(\.0)?", text):
        raise Mistake(f'is not a whole number ("{text}")', "Write a count, such as 2.")
    return int(re.sub(r"[,_]|\.0$", "", text))


def size(value: object) -> int:
    """Bytes. As in Kubernetes, G and GB are powers of 1000, Gi and GiB powers of 1024."""
    text = _text(value)
    if not (amount := bytes_in(text)):
        raise Mistake(f'is not a size ("{text}")', "Write it like 512Mi, 2Gi or 2G.")
    return amount


def memory(value: object) -> int:
    amount = size(value)
    if amount < 10**6:
        raise Mistake(f"is only {amount} bytes", "Give a unit, as in 512Mi or 2Gi.")
    return amount


def cores(value: object) -> float:
    text = _text(value)
    match = re.fullmatch(NUMBER + r"\s*(m?)", text)
    if match is None or not float(match[1]):
        raise Mistake(f'is not a number of cores ("{text}")', "Write it like 2, 0.5 or 500m.")
    return float(match[1]) / (1000 if match[2] else 1)


def duration(value: object, *, may_be_zero: bool = False) -> float:
    """The seconds in a text such as 90s or 1h30m."""
    text = _text(value).lower()
    if re.fullmatch(NUMBER, text):
        text += "s"
    seconds = sum(float(amount) * SECONDS[unit[0]] for amount, unit in TIME_PART.findall(text))
    if not text or TIME_PART.sub("", text):
        raise Mistake(f'is not a duration ("{value}")', "Write it like 90s, 45m or 1h30m.")
    if not (seconds or may_be_zero):
        raise Mistake(f"is zero ({value})", "Give a longer time, such as 90s, or leave it out.")
    if seconds > limits.DAYS * SECONDS["d"]:
        raise Mistake(f"is too long ({value})", f"The limit is {limits.DAYS} days.")
    return seconds


def at_most(limit: int) -> AfterValidator:
    def check(number: float) -> float:
        if number > limit:
            raise Mistake(f"is too large ({number:,})", f"The limit is {limit:,}.")
        return number

    return AfterValidator(check)


def posix_path(text: str) -> str:
    """Turn a path's backslashes into slashes. Refuse one with a Windows drive or server."""
    if re.search(r"[\0-\x1f]", text):
        remedy = "In double quotes, \\t and \\n are escapes. Write the path with /."
        raise Mistake("holds a control character", remedy)
    if re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise Mistake(f'is a path on Windows ("{text}")', "Give the path that it has here.")
    return text.replace("\\", "/")


def python_version(value: object) -> str:
    text = _text(value)
    match = re.fullmatch(r"(?:python|py)?\s*((\d)\.(\d{1,3})(?:\.\d+)?)", text.lower())
    if match is None:
        raise Mistake(f'is not a Python version ("{text}")', 'Write it like "3.10" or "3.7.12".')
    if (int(match[2]), int(match[3])) < (3, 6):
        raise Mistake(f"is too old ({text})", "Jobs run on Python 3.6 or later.")
    return match[1]


def rule(value: object) -> tuple[str, float]:
    text = _text(value).replace("≥", ">=").replace("≤", "<=")
    match = re.fullmatch(r"(>=|<=|==|!=|>|<)\s*([-+]?" + NUMBER + r"(?:[eE][-+]?\d\d?)?)", text)
    if match is None:
        raise Mistake(f'is not a rule ("{text}")', 'Write a comparison in quotes, like ">= 0.91".')
    return match[1], float(match[2])


def gate(value: object) -> list[tuple[str, float, float | None]]:
    """One rule or several, each as its operator, a number, and a factor of `current` if named."""
    return [_gate_rule(each) for each in (value if isinstance(value, list) else [value])]


def _gate_rule(value: object) -> tuple[str, float, float | None]:
    text = _text(value).lower()
    before, is_relative, after = text.partition("current")
    match = re.fullmatch(rf"\s*(?:([-+*])\s*({NUMBER}(?:e[-+]?\d\d?)?))?", after)
    try:
        if not is_relative:
            return *rule(text), None
        if match and not re.search(r"[\d.+-]", before):
            operator, sign, amount = rule(f"{before}0")[0], match[1], float(match[2] or 0)
            if sign == "*":
                return operator, 0.0, amount
            return operator, -amount if sign == "-" else amount, 1.0
    except Mistake:
        pass
    remedy = 'Write it in quotes, like ">= 0.91", ">= current - 0.002" or "<= current * 1.05".'
    raise Mistake(f'is not a rule ("{_text(value)}")', remedy)


def one_of(noun: str, *choices: str) -> Callable[[object], str]:
    def choose(value: object) -> str:
        text = _text(value)
        if text.lower() not in choices:
            hint = f"{did_you_mean(text, choices)}{noun.capitalize()}s are {listing(choices)}."
            raise Mistake(f'"{text}" is not a {noun}', hint)
        return text.lower()

    return choose


def is_on(switch: object) -> bool:
    """Whether a switch is on, as it is by default. In an INI inventory, `false` is text."""
    return str(switch).lower() not in ("false", "no", "off", "0")


def as_list(value: object) -> object:
    return value if isinstance(value, list | dict) else [value]


def written_as(*types: str, **more: Any) -> WithJsonSchema:
    """What an editor should accept, where that is wider than the parsed type."""
    return WithJsonSchema({"type": list(types), **more})


SCALAR = ("string", "number", "boolean")
LIST_OF_SCALARS = written_as("string", "array", items={"type": list(SCALAR)})

Count = Annotated[int, BeforeValidator(count), written_as("integer", minimum=0)]
Memory = Annotated[int, BeforeValidator(memory), written_as("string", "integer")]
Cores = Annotated[
    float, BeforeValidator(cores), at_most(limits.CORES), written_as("string", "number")
]
Duration = Annotated[float, BeforeValidator(duration), written_as("string", "number")]
PythonVersion = Annotated[str, BeforeValidator(python_version), written_as("string", "number")]
Rule = Annotated[tuple[str, float], BeforeValidator(rule), written_as("string")]
Gate = Annotated[
    list[tuple[str, float, float | None]], BeforeValidator(gate), written_as("string", "array")
]
Text = Annotated[str, BeforeValidator(_text), written_as(*SCALAR)]
PathText = Annotated[Text, AfterValidator(posix_path)]
