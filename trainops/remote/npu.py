"""The survey: what cards a host has, who holds them, and how they are addressed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from trainops.ascend import hccn, pci, smi, versions
from trainops.ascend.containers import cards_by_container
from trainops.ascend.host import Card, NpuHost, is_inference
from trainops.ascend.output import last_line
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, raise_on_errors
from trainops.remote.npu_probe import ProbeOutput, ask
from trainops.remote.surveys import answered, failures, survey_with

Answers = Mapping[str, ProbeOutput]
PREPARE = "Prepare the host: run playbooks/npu.yml."
LOAD = "Reboot if the driver was just installed; else see dmesg on that host."


def survey(environment: Environment, hosts: Sequence[str]) -> dict[str, NpuHost]:
    """Survey the hosts, and raise the errors of all of them together."""
    found = survey_each(environment, hosts)
    raise_on_errors(failures(found))
    return answered(found)


def survey_each(environment: Environment, hosts: Sequence[str]) -> dict[str, NpuHost | InputError]:
    return survey_with(
        environment, hosts, lambda ssh, address: _host(ssh.host, address, ask(ssh, "survey"))
    )


def _host(name: str, address: str, answers: Answers) -> NpuHost:
    devices = pci.parse_listing(answers["pci"].text, f"{name}, lspci")
    chip = pci.chip_of(devices, name)
    if "info" not in answers:
        raise InputError.at(name, f"has {chip} cards and no driver: there is no npu-smi", PREPARE)
    info = smi.parse_info(answers["info"].text, f"{name}, npu-smi info")
    driver, firmware = _version(answers["driver"]), _version(answers["firmware"])
    scripts = (answer.text.split("\n")[0] for key, answer in answers.items() if key[:4] == "env ")
    nodes = (line.partition("=") for line in answers["nodes"].text.splitlines())
    cards = _cards(name, chip, info, answers)
    return NpuHost(
        name,
        address,
        chip,
        {card.id: card for card in cards},
        env_scripts=list(filter(None, scripts)),
        container_mounts=answers["mounts"].text.splitlines(),
        driver=driver.version if driver else info.driver,
        firmware=firmware.version if firmware else None,
        user=last_line(answers["user"].text),
        nodes={node: state == "open" for node, _, state in nodes},
        warnings=tuple(
            Finding(name, problem, remedy, "warning")
            for problem, remedy in _warnings(len(devices), info, driver, firmware, answers)
        ),
    )


def _version(answer: ProbeOutput) -> versions.VersionFile | None:
    try:
        return versions.parse_version_file(answer.text)
    except InputError:
        return None


def _cards(name: str, chip: str, info: smi.Info, answers: Answers) -> Iterator[Card]:
    mapping = smi.parse_mapping(answers["mapping"].text, f"{name}, npu-smi info -m")
    mapped = {(each.npu, each.chip): each for each in mapping}
    if mapped.keys() != {(each.npu, each.chip) for each in info.chips}:
        problem = "`npu-smi info` and `npu-smi info -m` list different chips"
        raise InputError.at(name, problem, "A card may be restarting. Try again; else see dmesg.")
    cpus: dict[int, tuple[int, ...]] = {}
    with suppress(InputError):  # Inference cards and old drivers have no such query.
        cpus = smi.parse_topology(answers["topology"].text).cpus
    held = cards_by_container(answers.get("containers", ProbeOutput("", 0)).text)
    for each in info.chips:
        ids = mapped[each.npu, each.chip]
        physical = each.id if ids.physical_id is None else ids.physical_id
        card = Card(
            *(physical, ids.logical_id, each.name, each.health, each.pids),
            cpus=cpus.get(physical, ()),
            memory_used_mb=each.memory_used_mb,
            memory_total_mb=each.memory_total_mb,
            containers=tuple(container for container in held if physical in held[container]),
        )
        yield card if is_inference(chip) else _with_port(card, name, answers)


def _with_port(card: Card, name: str, answers: Answers) -> Card:
    """Add the card's port. An error is only recorded, as a job of one card needs no port."""
    if f"ip {card.id}" not in answers:
        if "conf" in answers:
            finding = Finding(name, f"hccn_tool could not be asked about card {card.id}", LOAD)
        else:
            finding = Finding(
                name, "has no hccn_tool, so its cards' addresses are not known", PREPARE
            )
        return replace(card, port_problem=finding)
    try:
        card = replace(card, address=hccn.parse_ip(answers[f"ip {card.id}"].text, name).address)
        card = replace(card, link_up=hccn.parse_link(answers[f"link {card.id}"].text, name))
        with suppress(InputError):  # Old drivers have no such switch.
            card = replace(card, tls=hccn.parse_tls(answers[f"tls {card.id}"].text))
        conf, where = answers["conf"], f"{name}, /etc/hccn.conf"
        if conf.status and "No such file" not in conf.text:
            raise InputError.at(where, last_line(conf.text), "Let ansible_user read it.")
        saved = {} if conf.status else hccn.parse_conf(conf.text, where)
    except InputError as error:
        return replace(card, port_problem=error.findings[0])
    return replace(card, saved_address=saved.get(card.id, hccn.Port()).address)


def _warnings(
    on_bus: int,
    info: smi.Info,
    driver: versions.VersionFile | None,
    firmware: versions.VersionFile | None,
    answers: Answers,
) -> Iterator[tuple[str, str]]:
    if (seen := len({chip.bus or chip.id for chip in info.chips})) < on_bus:
        yield f"the driver sees {seen} of the {on_bus} cards on the PCI bus", LOAD
    if not info.lists_processes:
        yield (
            "npu-smi lists no processes with this driver, so a busy card may look idle",
            "Look with `fuser /dev/davinci[0-9]*`, or upgrade the driver.",
        )
    if "permission denied" in answers.get("containers", ProbeOutput("", 0)).text.lower():
        yield (
            "Docker could not be asked which containers hold cards",
            "Add ansible_user to the group docker, or let it use sudo.",
        )
    if driver and firmware and versions.firmware_fits(driver, firmware.version) is False:
        yield (
            f"firmware {firmware.version} is outside what driver {driver.version} takes: "
            + driver.values["compatible_version_fw"],
            "Install the firmware that goes with the driver: run playbooks/npu.yml.",
        )
