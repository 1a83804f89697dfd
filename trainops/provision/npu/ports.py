"""The calls of hccn_tool that give a host's cards their planned addresses."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from trainops.ascend.hccn import Port
from trainops.ascend.topology import plan_addresses
from trainops.provision.npu.settings import NpuSettings
from trainops.provision.npu.state import State


@dataclass(frozen=True)
class Addressing:
    calls: list[list[str]] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """Settings that a card has now, and would lose."""


def planned(settings: NpuSettings, chip: str, cards: Iterable[int], host: str) -> dict[int, Port]:
    if not settings.npu_subnets:
        return {}
    return plan_addresses(
        chip,
        settings.npu_subnets,
        settings.npu_host_number - 1,
        cards,
        settings.npu_gateways,
        cards_per_host=settings.npu_cards_per_host,
        where=f"{host}: npu_subnets",
    )


def addressing(settings: NpuSettings, state: State) -> Addressing:
    """Plan the hccn_tool calls. Until the driver runs, the card count and hccn.conf are used."""
    cards = state.raw["cards"] or range(len(state.devices))
    wanted = planned(settings, state.chip, cards, state.host)
    result = Addressing()
    if not wanted:
        return result
    saved = state.saved_ports
    live = saved if state.health_findings else state.ports
    for card, port in wanted.items():
        now, kept = live.get(card, Port()), saved.get(card, Port())
        stale = set()
        for name in ("address", "netmask", "gateway", "netdetect"):
            value, old = getattr(port, name), getattr(now, name) or getattr(kept, name)
            if value and {getattr(now, name), getattr(kept, name)} != {value}:
                stale.add(name)
            if value and old not in (None, value):
                result.replaced.append(f"card {card}'s {name} from {old} to {value}")
        result.calls.extend(["-i", str(card), *words] for words in _settings(port, stale))
    return result


def _settings(port: Port, stale: set[str]) -> Iterable[list[str]]:
    is_moving = bool(stale & {"address", "netmask"})
    if is_moving:
        yield ["-ip", "-s", "address", str(port.address), "netmask", str(port.netmask)]
    # A card that moves to another subnet forgets its gateway.
    if port.gateway and (is_moving or "gateway" in stale):
        yield ["-gateway", "-s", "gateway", port.gateway]
    if port.netdetect and "netdetect" in stale:
        yield ["-netdetect", "-s", "address", port.netdetect]
