"""The cards' own network ports, through which the cards of a job may have to connect."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trainops.ascend import hccn, topology
from trainops.ascend.host import Card, NpuHost, is_inference
from trainops.checks.npu.chosen import Chosen, cards_of, named
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, listing
from trainops.remote.npu_probe import ask
from trainops.remote.ssh import Ssh
from trainops.remote.surveys import on_each

SET_ADDRESSES = "Set the cards' addresses from the inventory's plan: run playbooks/npu.yml."
PEER_HOSTS = 3
"""How many other hosts each card pings. hccn_tool sends one ping at a time."""


def may_use_ports(chosen: Chosen) -> bool:
    return sum(len(ids) for _, ids in chosen) > 1 and not is_inference(chosen[0][0].chip)


def check_addresses(chosen: Chosen) -> Iterator[Finding]:
    """Check each card's address. Where HCCL needs none, a doubtful one is only a warning."""
    count = sum(len(ids) for _, ids in chosen)
    are_needed = topology.needs_addresses(chosen[0][0].chip, len(chosen), count)
    for host, ids in chosen:
        for finding in _addresses(host, ids, are_needed):
            yield finding if are_needed else replace(finding, severity="warning")


def _addresses(host: NpuHost, ids: Sequence[int], are_needed: bool) -> Iterator[Finding]:
    cards = [host.cards[card] for card in ids]
    yield from (card.port_problem for card in cards if card.port_problem)
    cards = [card for card in cards if not card.port_problem]
    if are_needed and (bare := [card.id for card in cards if not card.address]):
        yield Finding(host.name, f"there is no address on {named(bare)}", SET_ADDRESSES)
    for card in cards:
        if card.address and card.address != card.saved_address:
            yield Finding(
                f"{host.name}, card {card.id}",
                f"its address is {card.address}, and /etc/hccn.conf says "
                f"{card.saved_address or 'nothing of it'}",
                "If the file is right, apply it: hccn_tool -a -cfg recovery. If not, set the "
                "address again with hccn_tool, which saves it.",
            )


def check_shared_addresses(chosen: Chosen) -> Iterator[Finding]:
    """Find addresses that several cards use, also cards outside the job."""
    users = defaultdict(list)
    for host in {host.name: host for host, _ in chosen}.values():
        for card in host.cards.values():
            users[card.address].append(f"card {card.id} of {host.name}")
    for host, card in cards_of(chosen):
        if card.address and len(sharing := users.pop(card.address, [])) > 1:
            problem = f"the address {card.address} is used by {listing(sharing)}"
            yield Finding(host.name, problem, SET_ADDRESSES)


def check_links(chosen: Chosen) -> Iterator[Finding]:
    """Find addresses whose link is down. It only warns for one host, which connects inside."""
    for host, ids in chosen:
        cards = (host.cards[card] for card in ids)
        if down := [card.id for card in cards if card.address and card.link_up is False]:
            yield Finding(
                host.name,
                f"the link is down on {named(down)}",
                "Check the cable, the optical module and the switch port.",
                "error" if len(chosen) > 1 else "warning",
            )


def check_tls(chosen: Chosen) -> Iterator[Finding]:
    on, off = (
        [f"card {card.id} of {host.name}" for host, card in cards_of(chosen) if card.tls is switch]
        for switch in (True, False)
    )
    if on and off:
        odd, state, other = (on, "on", 0) if len(on) <= len(off) else (off, "off", 1)
        yield Finding(
            listing(host.name for host, _ in chosen),
            f"the TLS switch is {state} only for {listing(odd)}",
            f"Cards connect only if theirs agree: hccn_tool -i CARD -tls -s enable {other}.",
        )


def check_pings(environment: Environment, chosen: Chosen) -> Iterator[Finding]:
    """Ping from each card to those in the same position on other hosts, as HCCL pairs them."""
    routes: dict[str, dict[str, tuple[Card, NpuHost, Card]]] = defaultdict(dict)
    for n, (host, ids) in enumerate(chosen):
        for other, theirs in [*chosen[n + 1 :], *chosen[:n]][:PEER_HOSTS]:
            for place, own in enumerate(sorted(ids)):
                card, peer = host.cards[own], other.cards[sorted(theirs)[place % len(theirs)]]
                if all(each.address and each.link_up for each in (card, peer)):
                    routes[host.name][f"{card.id}={peer.address}"] = card, other, peer

    def ping_from(ssh: Ssh) -> list[Finding]:
        answers, findings = ask(ssh, "ping", " ".join(routes[ssh.host])), []
        for pair, (card, other, peer) in routes[ssh.host].items():
            ping = hccn.parse_ping(answers[f"ping {pair}"].text, ssh.host)
            if ping.loss_percent:
                verb = (
                    f"loses {ping.loss_percent:.0f}% of pings to"
                    if ping.received
                    else "cannot ping"
                )
                findings.append(
                    Finding(
                        f"{ssh.host}, card {card.id}",
                        f"{verb} card {peer.id} of {other.name}, at {peer.address}",
                        "Check that the two share a subnet or have gateways, and the switch's "
                        "ports and VLANs.",
                        "warning" if ping.received else "error",
                    )
                )
        return findings

    for found in on_each(environment, list(routes), ping_from).values():
        yield from found.findings if isinstance(found, InputError) else found
