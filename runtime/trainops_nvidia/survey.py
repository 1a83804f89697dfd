"""A live host's cards, from the probe's answers."""

from typing import Any, Dict, Iterator, Sequence

from trainops_nvidia import cards, health, probe
from trainops_nvidia.cards import Gpu, Info, Unreadable
from trainops_nvidia.health import Fault

SECONDS = 30
"""With no persistence daemon, nvidia-smi first starts every card, which takes seconds for each."""
NEIGHBOUR = Fault("another card is lost, which may keep CUDA from starting", health.REBOOT, False)


def here(seconds: float = SECONDS) -> Info:
    """Survey this machine, without sudo."""
    return read(probe.collect(seconds), "this machine")


def read(answers: Dict[str, Any], where: str) -> Info:
    if answers["status"] == probe.NOT_FOUND:
        raise Unreadable(where, "has no NVIDIA driver: there is no nvidia-smi", cards.PREPARE)
    if answers["status"] == probe.TIMED_OUT:
        remedy = "A card or its driver hangs. Look for Xids in dmesg, and reboot the host."
        raise Unreadable(where, "nvidia-smi gave no answer in time", remedy)
    lost = [_lost(int(index), text, where) for index, text in answers["silent"].items()]
    is_any_left = answers["text"] or not lost
    info = cards.read(answers["text"], where) if is_any_left else Info(None, None, (), ())
    if any(not card.uuid and card.is_usable for card in info.cards):  # Only the table was read.
        raise cards.failure(answers["text"], where)
    xids = health.xid_faults(answers["kernel_log"] or "", answers["uptime"])
    found = []
    for card in sorted([*info.cards, *lost], key=lambda card: card.id):
        more = [*xids.get(health.slot(card.bus or ""), ())]
        if lost and card not in lost:
            more.append(NEIGHBOUR)
        found.append(card._replace(faults=(*card.faults, *more)))
    warnings = list(info.warnings)
    if answers["kernel_log"] is None:
        remedy = "Add the user to the group adm or systemd-journal, or let it use sudo."
        warnings.append(("the kernel's log cannot be read, so Xids were not checked", remedy))
    if answers["lacks_fabric_manager"]:
        warnings.append(("has NVSwitches, and no fabric manager is seen running", health.FABRIC))
    return info._replace(cards=tuple(found), warnings=tuple(warnings))


def problems(uuids: Sequence[str], seconds: float = SECONDS) -> Iterator[str]:
    """Say why these cards of this machine cannot start a job now, if they cannot."""
    try:
        found = {card.uuid: card for card in here(seconds).cards}
    except Unreadable as error:
        yield error.args[1]
        return
    for uuid in uuids:
        if uuid not in found:
            yield "card {} is lost".format(uuid)
            continue
        card = found[uuid]
        critical = [fault.problem for fault in card.faults if fault.is_critical]
        if critical or card.mode:
            yield "card {}: {}".format(
                card.id, "; ".join(critical or ["its mode is " + str(card.mode)])
            )
        elif not card.is_idle:
            yield "card {} is held by {}".format(card.id, holders(card))


def holders(card: Gpu) -> str:
    unseen = "a process that uses {} MiB".format(card.memory_used_mb)
    return ", ".join("process {}".format(pid) for pid in card.pids) or unseen


def _lost(index: int, text: str, where: str) -> Gpu:
    return cards.read(text, where).cards[0]._replace(id=index)
