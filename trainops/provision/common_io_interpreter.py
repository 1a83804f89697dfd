"""An interpreter on a host: what it says of itself, and whether common_io must be installed."""

from dataclasses import dataclass
from typing import Any, Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from trainops.errors import Finding, InputError, raise_on_errors
from trainops.provision.common_io_wheels import Python, Wheel
from trainops.provision.platforms import MACHINES

DISTRIBUTIONS = ("common-io", "trainops-common-io")


@dataclass(frozen=True)
class Interpreter:
    where: str
    python: Python
    packages: dict[str, str]
    """The versions of those that we did not install. They are used, and never changed."""
    installed: dict[str, Any]
    """What we installed last: `wheel`, `sha256` and the `packages` that came with it."""
    imports: bool

    @classmethod
    def of(cls, where: str, result: dict[str, Any]) -> Self:
        """Read the result of the module trainops_common_io."""
        if result["machine"] not in MACHINES.values():
            raise InputError.at(
                where, f"{result['machine']} is not supported", "Use amd64 or arm64."
            )
        python = Python(result["version"], result["abi"], result["machine"])
        return cls(where, python, result["packages"], result["installed"], result["imports"])

    def has(self, wheel: Wheel) -> bool:
        # A package of ours must make way once the host has one of its own.
        is_in_the_way = self.packages.keys() & {*self.installed.get("packages", ()), *DISTRIBUTIONS}
        return self.imports and self.installed.get("sha256") == wheel.sha256 and not is_in_the_way

    def refuse_conflicts(self, requirements: list[Requirement]) -> None:
        foreign = [
            Finding(
                self.where,
                f"has {name} {self.packages[name]}, which trainops did not install",
                f"Remove it with `pip uninstall {name}`, or keep it by taking this interpreter "
                "out of common_io_interpreters.",
            )
            for name in DISTRIBUTIONS
            if name in self.packages
        ]
        wrong_versions = [
            Finding(
                self.where,
                f"has {wanted.name} {found}, and common_io needs {wanted.specifier}",
                "Upgrade or remove it, or name a virtual environment in common_io_interpreters.",
            )
            for wanted in requirements
            if (found := self.packages.get(canonicalize_name(wanted.name)))
            and self._conflicts(wanted, found)
        ]
        raise_on_errors(foreign + wrong_versions)

    def _conflicts(self, wanted: Requirement, found: str) -> bool:
        version = self.python.version
        host = {"python_version": version, "python_full_version": f"{version}.0", "extra": ""}
        host |= {"sys_platform": "linux", "platform_machine": self.python.machine}
        if wanted.marker and not wanted.marker.evaluate(host):
            return False
        try:
            return not wanted.specifier.contains(found, prereleases=True)
        except InvalidVersion:
            return False  # The import will tell.
