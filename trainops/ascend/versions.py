"""Version files, the order of versions, and which firmware a driver takes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from trainops.ascend.output import fields
from trainops.errors import InputError

Key = tuple[tuple[int, str, int], ...]
# In order: test builds (alpha003, beta.1, T10), release candidates, releases, and patches (SPC2).
TEST, CANDIDATE, RELEASE, PATCH = range(4)
PARTS = 6


@dataclass(frozen=True)
class VersionFile:
    version: str
    values: Mapping[str, str]
    """Every key, in lower case."""

    def ranges(self, key: str) -> list[tuple[str, str]]:
        """`[a,b],[c]` as (a, b) and (c, c)."""
        groups = (g.split(",") for g in re.findall(r"\[([^\]]+)\]", self.values.get(key, "")))
        return [(group[0].strip(), group[-1].strip()) for group in groups]


def parse_values(text: str) -> dict[str, str]:
    """A `key=value` file such as /etc/ascend_install.info, with its keys in lower case."""
    return {key: value.strip("\"'") for key, value in fields(text, "=")}


def parse_version_file(text: str, where: str = "version.info") -> VersionFile:
    """Parse the version file of a driver, firmware, CANN package or Docker runtime."""
    values = parse_values(text)
    if atb := dict(fields(text)).get("ascend-cann-atb"):  # nnal's file has a format of its own.
        values = {"version": atb}
    if not values.get("version"):
        remedy = "The installation is damaged or unfinished. Install the package again."
        raise InputError.at(where, "names no version", remedy)
    return VersionFile(re.sub(r"^[vV](?=\d+\.)", "", values["version"]), values)


def order(version: str) -> Key:
    """A key for sorting: 7.0.T10 < 7.0.RC1 = 7.0.rc1 < 7.0.0-beta.1 < 7.0.0 < 7.0.1."""
    parts = _parts(version)
    return parts + ((RELEASE, "", 0),) * (PARTS - len(parts))


def is_same(one: str, other: str) -> bool:
    return order(one) == order(other)


def firmware_fits(driver: VersionFile, firmware: str) -> bool | None:
    """Whether the driver accepts this firmware, or None. 7.1.99 includes 7.1.99.3.220."""
    ranges = driver.ranges("compatible_version_fw")
    if not ranges:
        return None
    key = order(firmware)
    return any(order(low) <= key and key[: len(_parts(up))] <= _parts(up) for low, up in ranges)


def _parts(version: str) -> Key:
    parts = re.findall(r"(?=[a-z\d])(?:([a-z]+)[.-]?)?(\d*)", version.lower().removeprefix("v"))
    kinds = {"": RELEASE, "rc": CANDIDATE, "spc": PATCH}
    return tuple((kinds.get(word, TEST), word, int(number or 0)) for word, number in parts)
