"""What hosts with cards have, or will have: by a survey, the inventory and the supplied files."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace

from trainops.ascend import pci, smi
from trainops.ascend.versions import order, parse_version_file
from trainops.compatibility.stack import Kind, Machine
from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.config.settings import Hardware
from trainops.config.text import read_text
from trainops.errors import InputError
from trainops.paths import shown
from trainops.provision.gpu import catalog as gpu_catalog
from trainops.provision.gpu.settings import settings_of as gpu_settings_of
from trainops.provision.gpu.state import CARDS, devices_in
from trainops.provision.npu import catalog as npu_catalog
from trainops.provision.npu.settings import settings_of as npu_settings_of
from trainops.provision.npu.state import version_files
from trainops.provision.platforms import ARCHITECTURES, MACHINES
from trainops.remote import gpu, liveness

DIVIDER = "--trainops--"
# It needs no root, no Python and no driver. Its arguments are Ascend's version files.
SURVEY = f"""
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
ask() {{ timeout 30 nvidia-smi --format=csv --query-gpu=index,name,driver_version$1; }}
echo {DIVIDER}; uname -m
echo {DIVIDER}; lspci -nn
echo {DIVIDER}; ask ,compute_cap >/dev/null && ask ,compute_cap || ask
for file; do echo {DIVIDER}; cat "$file"; done
"""
ASCEND_CHIP = re.compile(r"(?:ascend)? ?(910b|310p|310b|a3|a5|910|310)(?!\d{2})", re.IGNORECASE)


def survey(environment: Environment, hosts: Iterable[str]) -> list[Machine]:
    """Ask the hosts. One that is out of reach, or has no cards, is left out."""
    paths = (version_files(k, m) for k in npu_catalog.CANN for m in MACHINES.values())
    files = [*version_files("driver", ""), *dict.fromkeys(path for own in paths for path in own)]
    command = ["sh", "-c", f"exec 2>/dev/null; {SURVEY}", "sh", *files]
    machines = []
    for host, reply in liveness.ask(environment, dict.fromkeys(hosts, command)).items():
        parts = reply.output.split(f"{DIVIDER}\n")[1:]
        if len(parts) == 3 + len(files):
            machine, listing, said, *texts = parts
            found = [*_gpus(host, listing, said), *_npus(host, listing, texts)]
            machines += [replace(each, architecture=machine.strip()) for each in found]
    return machines


def declared(environment: Environment) -> list[Machine]:
    """Read trainops_hardware. A host's own entry is laid over its group's."""
    inventory, layers = environment.inventory, []
    entries = environment.settings.trainops_hardware
    for name in sorted(entries, key=lambda name: name in inventory.hosts):
        for host in inventory.members(name) or [name]:
            group: Kind = "npu" if host in inventory.members("npu") or name == "npu" else "gpu"
            layers += _declared(environment, host, entries[name], group)
    return merged(*layers)


def merged(*layers: Iterable[Machine]) -> list[Machine]:
    """One machine for each host and model of card. What a later layer knows wins."""
    hosts: dict[tuple[str, str], list[Machine]] = {}
    for layer in layers:
        seen = set()
        for machine in layer:
            key = machine.name, machine.accelerator
            earlier = hosts.get(key, [machine])
            if not machine.card:
                hosts[key] = [_over(each, machine) for each in earlier]
                continue
            over = _over(replace(earlier[0], capability=""), machine)
            hosts[key] = [*earlier, over] if key in seen else [over]
            seen.add(key)
    return [machine for own in hosts.values() for machine in own]


def with_gpu_packages(cluster: Cluster, machine: Machine) -> Machine:
    """The host once gpu.yml has run. Raise if the packages are not for its architecture."""
    listed = gpu_catalog.recognise(
        gpu_settings_of(cluster, machine.name).gpu_packages, machine.name
    )
    named = (MACHINES.get(one.architecture) for one in listed)
    architecture = machine.architecture or _only(named)
    if listed and architecture in ARCHITECTURES:
        own = ARCHITECTURES[architecture]
        family = next((one for one in listed if one.architecture == own), listed[0]).family
        listed = gpu_catalog.choose(listed, family, own, machine.name)
    versions = (gpu_catalog.driver_version({one.name: one.version}) for one in listed)
    modules = gpu_catalog.kernel_modules(one.name for one in listed)
    driver = _only(versions) or machine.driver
    return replace(machine, architecture=architecture, driver=driver, kernel_modules=modules)


def npu_installers(cluster: Cluster, machine: Machine) -> dict[str, npu_catalog.Installer]:
    """The host's installers by kind, as far as they can be told. Raise if none is for it."""
    files = npu_settings_of(cluster, machine.name).npu_installers
    listed = npu_catalog.recognise(files, machine.name)
    if listed and machine.card in npu_catalog.CHIPS and machine.architecture:
        return npu_catalog.choose(listed, machine.card, machine.architecture, machine.name)
    fitting = [
        one
        for one in listed
        if (not machine.card or one.chip in (None, machine.card))
        and (not machine.architecture or one.machine in (None, machine.architecture))
    ]
    versions = {
        one.kind: _only(o.version for o in fitting if o.kind == one.kind) for one in fitting
    }
    return {one.kind: one for one in fitting if versions[one.kind]}


def with_installers(machine: Machine, chosen: Mapping[str, npu_catalog.Installer]) -> Machine:
    driver = chosen["driver"].version if "driver" in chosen else ""
    cann = next((chosen[kind].version for kind in npu_catalog.CANN if kind in chosen), "")
    return _over(machine, Machine("npu", driver=driver, cann=cann))


def _over(under: Machine, over: Machine) -> Machine:
    return replace(under, **{key: value for key, value in asdict(over).items() if value})


def _only(values: Iterable[str | None]) -> str:
    known = set(filter(None, values))
    return known.pop() if len(known) == 1 else ""


def _gpus(host: str, listing: str, said: str) -> list[Machine]:
    with suppress(InputError):
        return _from_nvidia_smi(host, said, host)
    return [Machine("gpu", host, card=card) for card in sorted(set(devices_in(listing, CARDS)))]


def _from_nvidia_smi(host: str, text: str, where: str) -> list[Machine]:
    found = gpu.parse(text, where)
    models = sorted({(card.name, card.compute_capability or "") for card in found.cards.values()})
    return [Machine("gpu", host, "", *model, driver=found.driver or "") for model in models]


def _npus(host: str, listing: str, texts: list[str]) -> list[Machine]:
    chip, versions = "", [""] * len(texts)
    with suppress(InputError):
        chip = pci.chip_of(pci.parse_listing(listing), host)
    for number, text in enumerate(texts):
        with suppress(InputError):
            versions[number] = parse_version_file(text).version
    driver, cann = versions[0], max(filter(None, versions[1:]), key=order, default="")
    return [Machine("npu", host, card=chip, driver=driver, cann=cann)] if chip or driver else []


def _declared(
    environment: Environment, host: str, entry: Hardware, group: Kind
) -> list[list[Machine]]:
    """The entry's saved survey, and then what it states."""
    saved = _saved(environment, host, entry.survey) if entry.survey else []
    kind, chip = saved[0].accelerator if saved else group, ASCEND_CHIP.match(entry.card)
    if chip or entry.cann:
        kind = "npu"
    card = chip[1].lower() if chip else entry.card
    own = Machine(kind, host, entry.architecture, card, driver=entry.driver, cann=entry.cann)
    return [saved, [own]]


def _saved(environment: Environment, host: str, path: str) -> list[Machine]:
    file = environment.path(path)
    text = read_text(file)
    if "npu-smi" not in text:
        return _from_nvidia_smi(host, text, shown(file))
    # The chip is left out: its name there does not tell the generations apart.
    return [Machine("npu", host, driver=smi.parse_info(text, shown(file)).driver or "")]
