"""Dates as partitions are named: `today`, days counted from a date, and ranges of them."""

import itertools
import math
import re
import zoneinfo
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta

from common_io.address import TableAddress
from trainops.config.schema import Mistake
from trainops.config.values import one_of
from trainops.errors import did_you_mean
from trainops_files import limits

TODAY = "today"
COMPACT, DASHED = "yyyymmdd", "yyyy-mm-dd"
FORMS = "Write dates as 20261231 or 2026-12-31."
_DATE = re.compile(r"[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2}")
_COUNTED = re.compile(r"(.+?)([-+][0-9]{1,5})")
_DAYS = re.compile(r"([0-9][0-9-]{5,}) *\.\. *([0-9][0-9-]{5,})")
_HOUR_KEY = re.compile(r"(.*_)?(h|hh|hr)|.*hours?")
_HOURS = re.compile(r"([01][0-9]|2[0-3]) *\.\. *([01][0-9]|2[0-3])")

date_format = one_of("date format", COMPACT, DASHED)


def time_zone(name: str) -> str:
    """Return the name of a time zone that this machine knows."""
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
        known = zoneinfo.available_timezones()
        remedy = "Write a name like Asia/Shanghai or UTC." if known else "Install tzdata."
        raise Mistake(
            f'is not a time zone ("{name}")', did_you_mean(name, known) + remedy
        ) from error


def today(zone: str | None) -> str:
    """Return today's date in that time zone, or else in this machine's."""
    return f"{datetime.now(zoneinfo.ZoneInfo(zone) if zone else None):%Y%m%d}"


def describe(dates: Mapping[str, str], zone: str | None) -> str:
    """Write dates as `today is 20261231 in Asia/Shanghai, ds is 20261230`."""
    zones = {TODAY: f" in {zone}"}
    return ", ".join(f"{name} is {day}{zones.get(name, '')}" for name, day in dates.items())


def parse(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if _DATE.fullmatch(text) else None
    except ValueError:
        return None


def written(day: date, form: str | None) -> str:
    return day.isoformat() if form == DASHED else day.isoformat().replace("-", "")


def counted_from(name: str) -> tuple[str, int]:
    """Split `ds-29` into `ds` and -29. A name with no count has 0."""
    match = _COUNTED.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)


def shifted(text: str, days: int) -> str | None:
    """Return the date that many days later, written the same way, or None if there is none."""
    if (start := parse(text)) is None:
        return None
    try:
        return written(start + timedelta(days), DASHED if "-" in text else None)
    except OverflowError:
        return None


def partitions_in(table: TableAddress) -> list[TableAddress]:
    """Return each partition of an address whose values may be ranges, in order."""
    values = table.partition_values
    ranges = [_range_in(key, value) for key, value in values.items()]
    if (count := math.prod(length for length, _ in ranges)) > limits.PARTITIONS:
        remedy = f"The limit is {limits.PARTITIONS:,}, since processes get them as one argument."
        raise Mistake(f"has a range of {count:,} partitions", remedy)
    return [
        table._replace(partition="/".join(map("=".join, zip(values, chosen, strict=True))))
        for chosen in itertools.product(*(each for _, each in ranges))
    ]


def is_range(key: str, value: str) -> bool:
    """Whether a job would take a partition's value for a range, be it a right or a wrong one."""
    try:
        return next(iter(_range_in(key, value)[1])) != value
    except Mistake:
        return True


def _range_in(key: str, value: str) -> tuple[int, Iterable[str]]:
    """Return how many days or hours a range has, and each. Any other value is only itself."""
    if _HOUR_KEY.fullmatch(key) and (match := _HOURS.fullmatch(value)):
        length = int(match[2]) - int(match[1]) + 1
        each = (f"{int(match[1]) + hours:02}" for hours in range(length))
    elif (match := _DAYS.fullmatch(value)) and any(map(parse, match.groups())):
        first, last = parse(match[1]), parse(match[2])
        if first is None or last is None:
            end = match[2] if first else match[1]
            raise Mistake(f"has the range {value}, and {end} is not a date", FORMS)
        if len(match[1]) != len(match[2]):
            remedy = "Write both as the table's partitions are named."
            raise Mistake(f"has the range {value}, whose ends are written differently", remedy)
        length = (last - first).days + 1
        each = (str(shifted(match[1], days)) for days in range(length))
    else:
        return 1, [value]
    if length < 1:
        raise Mistake(f"has the range {value}, which runs backwards", "Put the earlier end first.")
    return length, each
