"""Whether the versions that a host would end up with go together."""

from collections.abc import Callable, Iterator, Mapping

from trainops.ascend import versions
from trainops.ascend.versions import VersionFile
from trainops.compatibility.rules import cann_with_driver
from trainops.compatibility.table import Table
from trainops.errors import Finding, listing
from trainops.provision.npu.catalog import ADD_ONS, Installer
from trainops.provision.npu.state import State
from trainops.provision.npu.steps import cann_for, cann_versions

DriverReader = Callable[[Installer], VersionFile | None]
"""Finds the version file in a driver's installer."""
ONE_RELEASE = "Take them from one release."


def conflicts(
    chosen: Mapping[str, Installer],
    state: State,
    python: str,
    read_driver: DriverReader,
    table: Table,
) -> Iterator[Finding]:
    host = state.host
    if driver := _driver(chosen, state, read_driver):
        yield from _with_driver(driver, chosen, state, table)
    else:
        yield Finding(host, "has no driver", "List one in npu_installers.")
    cann = listing(f"{kind} {version}" for kind, version in cann_versions(chosen, state))
    for part in (chosen[kind] for kind in ADD_ONS if kind in chosen):
        if not cann_for(part, chosen, state):
            # The vendor's own images pair some CANN releases with an older nnal.
            may_work = part.kind == "nnal" and cann_versions(chosen, state)
            problem = f"{part.kind} {part.version} is for that version of CANN, and it has {cann}"
            yield Finding(host, problem, ONE_RELEASE, "warning" if may_work else "error")
    for kind, pythons in table.adapter_python.items():
        if kind in chosen and python not in pythons:
            yield Finding(
                host,
                f"{kind} {chosen[kind].version} needs Python {pythons}, and "
                f"npu_python_version is {python or 'not set'}",
                "Install that Python on the host, and set npu_python_version.",
            )


def _driver(
    chosen: Mapping[str, Installer], state: State, read_driver: DriverReader
) -> VersionFile | None:
    there, wanted = next(iter(state.version_files("driver")), None), chosen.get("driver")
    if not wanted or (there and versions.is_same(there.version, wanted.version)):
        return there
    inside = read_driver(wanted)
    return VersionFile(wanted.version, inside.values if inside else {})


def _with_driver(
    driver: VersionFile, chosen: Mapping[str, Installer], state: State, table: Table
) -> Iterator[Finding]:
    host = state.host
    firmware = [chosen["firmware"].version] if "firmware" in chosen else state.versions("firmware")
    for version in firmware:
        fits = versions.firmware_fits(driver, version)
        if fits is False:
            spans = (" to ".join(span) for span in driver.ranges("compatible_version_fw"))
            problem = (
                f"driver {driver.version} takes firmware {listing(spans, 'or')}, not {version}"
            )
            yield Finding(host, problem, ONE_RELEASE)
        elif fits is None:
            problem = f"driver {driver.version} does not say whether it takes firmware {version}"
            yield Finding(host, problem, "Compare them in the vendor's release notes.", "warning")
    for kind, version in cann_versions(chosen, state):
        for conflict in cann_with_driver(table, kind, version, driver.version):
            remedy = "Look the pair up in the vendor's table."
            yield Finding(host, conflict.problem, remedy, conflict.severity)
