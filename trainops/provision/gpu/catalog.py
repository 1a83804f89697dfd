"""NVIDIA's packages: what each is, by its file's name, and which of them a host takes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from trainops.config.settings import PinnedFile
from trainops.errors import Finding, InputError, listing, raise_on_errors
from trainops.provision.pinned import name_of

DRIVER, FABRIC, TOOLKIT, DEPENDENCY = "driver", "fabric manager", "container toolkit", "dependency"
KINDS = {
    TOOLKIT: r"nvidia-container|nvidia-docker",
    FABRIC: r"fabric-?manager|nscq|nvlsm|nvsdm",
    DRIVER: r"nvidia|^(lib)?cuda|^libnv(cuvid|optix)|xnvctrl",
}
"""The first pattern that is found in a package's name gives its kind."""
MODULES = r"dkms|kmod|linux-modules"
CORE = rf"{MODULES}|^nvidia-(driver|headless|utils|smi)|^libnvidia-(compute|ml)|^libcuda1"
"""These have the driver's own version. Others, such as nvidia-settings, may lag."""
NAMES = {
    "debian": r"(?P<name>[a-z\d][a-z\d+.-]+)_(\d+[:_])?(?P<version>\d[\w.+~-]*)_(?P<arch>[a-z\d]+)",
    "rpm": r"(?P<name>\w[\w+.-]*)-(?P<version>\d[\w.+~^]*-[\w.+~^]+)\.(?P<arch>\w+)",
}
SUFFIXES = {"debian": ".deb", "rpm": ".rpm"}
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "noarch": "all"}


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    """With the packager's revision, and no epoch."""
    family: str
    architecture: str
    file: PinnedFile

    @property
    def kind(self) -> str:
        return kind_of(self.name)


def kind_of(name: str) -> str:
    return next((kind for kind, pattern in KINDS.items() if re.search(pattern, name)), DEPENDENCY)


def recognise(files: Iterable[PinnedFile], where: str) -> list[Package]:
    found = [_package(file, where) for file in dict.fromkeys(files)]
    raise_on_errors(each for each in found if isinstance(each, Finding))
    return [each for each in found if isinstance(each, Package)]


def choose(listed: list[Package], family: str, architecture: str, host: str) -> list[Package]:
    """Choose the host's packages. The list may also hold those of other platforms."""
    chosen: dict[str, Package] = {}
    for one in listed:
        if one.family == family and one.architecture in ("all", architecture):
            other = chosen.setdefault(one.name, one)
            if other.version != one.version:
                problem = f"gpu_packages has both {name_of(other.file)} and {name_of(one.file)}"
                raise InputError.at(host, problem, "Keep one. A group may have a list of its own.")
    built = {one.kind for one in chosen.values() if one.architecture != "all"}
    wanted = {one.kind for one in listed if one.architecture != "all"} & {DRIVER, TOOLKIT}
    raise_on_errors(
        Finding(
            host,
            f"gpu_packages has no {kind} in {SUFFIXES[family]} files for its {architecture}",
            "Add the packages for this host, or give its group a list of its own.",
        )
        for kind in sorted(wanted - built)
    )
    packages = list(chosen.values())
    raise_on_errors(_mixed_versions(packages, host))
    return packages


def versions_of(packages: Iterable[Package]) -> dict[str, str]:
    return {package.name: package.version for package in packages}


def driver_versions(packages: Mapping[str, str]) -> dict[str, str]:
    """The driver's main packages among these, each with a version like 580.65.06."""
    return _releases({n: v for n, v in packages.items() if kind_of(n) == DRIVER}, CORE)


def driver_version(packages: Mapping[str, str]) -> str:
    return max(driver_versions(packages).values(), default="")


def fabric_version(packages: Mapping[str, str]) -> str:
    return max(_releases(packages, r"^nvidia-fabric-?manager(?!-dev)").values(), default="")


def kernel_modules(names: Iterable[str]) -> str:
    """`open` or `proprietary`. Empty if none of the packages has the modules."""
    modules = [name for name in names if kind_of(name) == DRIVER and re.search(MODULES, name)]
    modules = [name for name in modules if "common" not in name]
    if any("open" in name for name in modules):
        return "open"
    return "proprietary" if modules else ""


def builds_modules(names: Iterable[str]) -> bool:
    return any(kind_of(name) == DRIVER and "dkms" in name for name in names)


def _releases(packages: Mapping[str, str], pattern: str) -> dict[str, str]:
    named = {name: version for name, version in packages.items() if re.search(pattern, name)}
    found = {name: re.match(r"\d{3}(\.\d+){1,2}", version) for name, version in named.items()}
    return {name: match[0] for name, match in found.items() if match}


def _mixed_versions(packages: list[Package], host: str) -> Iterator[Finding]:
    by_version = {v: name for name, v in driver_versions(versions_of(packages)).items()}
    if len(by_version) > 1:
        named = listing(f"{name} {version}" for version, name in by_version.items())
        yield Finding(host, f"gpu_packages has {named}", "Take them from one release.")


def _package(file: PinnedFile, where: str) -> Package | Finding:
    name = name_of(file)
    if name.lower().endswith(".run"):
        remedy = "List the driver's .deb or .rpm files. Or run it yourself, and list no driver."
        return Finding(where, f"{name} is an installer, and gpu.yml takes only packages", remedy)
    if re.match(r"(nvidia-driver-local|cuda)-repo", name):
        remedy = "Unpack it with `dpkg-deb -x` or rpm2cpio, and list the packages that you want."
        return Finding(where, f"{name} is a repository, which installs no driver", remedy)
    for family, pattern in NAMES.items():
        # A browser numbers a second download, as in "NAME (1).deb".
        whole = rf"{pattern}( ?\(\d+\))?{re.escape(SUFFIXES[family])}"
        if found := re.fullmatch(whole, unquote(name), re.ASCII):
            architecture = ARCHITECTURES.get(found["arch"], found["arch"])
            return Package(found["name"], found["version"], family, architecture, file)
    remedy = "Keep the file's own name: NAME_VERSION_ARCH.deb or NAME-VERSION-RELEASE.ARCH.rpm."
    return Finding(where, f"{name} is not named as a package is", remedy)
