"""The packages that CANN's Python modules import, fetched here for a host with no internet."""

import hashlib
from collections.abc import Iterable
from functools import partial

from packaging.requirements import InvalidRequirement, Requirement

from trainops.config.bundle import Need
from trainops.errors import InputError
from trainops.images import wheels
from trainops.provision.common_io_wheels import Python
from trainops.provision.npu.catalog import Installer
from trainops.provision.npu.settings import NpuSettings


def need(settings: NpuSettings, architecture: str) -> Need:
    python = Python.usual(settings.npu_python_version, architecture)
    try:
        requirements = sorted(map(Requirement, settings.npu_python_packages), key=str)
    except InvalidRequirement as error:
        remedy = "Write each as pip takes it, like numpy<1.25."
        raise InputError.at("npu_python_packages", str(error).split("\n")[0], remedy) from error
    digest = hashlib.sha256(" ".join(map(str, requirements)).encode()).hexdigest()[:12]
    return Need(
        f"npu/{python.machine}/python{python.version}-{digest}.zip",
        {"requirements": list(map(str, requirements))},
        partial(wheels.fetch, requirements, python.version, python.abi, python.machine),
    )


def receipt(settings: NpuSettings, architecture: str, adapters: Iterable[Installer]) -> str:
    """Return the text that a host saves to record that these packages are installed."""
    parts = (settings.interpreter, need(settings, architecture).path)
    return "\n".join([*parts, *(adapter.file.sha256 for adapter in adapters)])
