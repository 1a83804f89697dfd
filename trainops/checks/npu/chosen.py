"""The cards that a job would take: each host with its ids, in the order of the ranks."""

from collections.abc import Iterator, Sequence

from trainops.ascend.host import Card, NpuHost
from trainops.errors import Finding, listing

Chosen = Sequence[tuple[NpuHost, Sequence[int]]]


def cards_of(chosen: Chosen) -> Iterator[tuple[NpuHost, Card]]:
    return ((host, host.cards[card]) for host, ids in chosen for card in ids)


def named(ids: Sequence[int]) -> str:
    return f"card{'s' * (len(ids) > 1)} {listing(map(str, ids))}"


def check_chosen(chosen: Chosen) -> Iterator[Finding]:
    """Check that the cards exist and are of one kind. Every other check depends on that."""
    for host, ids in chosen:
        if absent := [card for card in ids if card not in host.cards]:
            remedy = f"It has {named(list(host.cards))}. See `invoke npu.status`."
            yield Finding(host.name, f"has no {named(absent)}", remedy)
    if len({host.chip for host, _ in chosen}) > 1:
        kinds = listing(f"{host.chip} on {host.name}" for host, _ in chosen)
        where = listing(host.name for host, _ in chosen)
        yield Finding(where, f"the chips differ: {kinds}", "Use hosts with one kind of chip.")
