"""Who holds a host's cards, for the runners that give out cards themselves."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from trainops.accelerators import accelerator_of
from trainops.accelerators.api import Accelerator, Host
from trainops.config.job import Job
from trainops.errors import InputError, NoRoom, counted
from trainops.runners.agent import Caller
from trainops.runners.capacity import Amounts, Holding, Node
from trainops.runs.store import RunStore
from trainops_supervisor import host_agent

Taken = Mapping[int, str]
"""The run that has locked each of a host's taken cards."""


def holders_on(caller: Caller, host: Host) -> dict[int, str]:
    locks = {card: accelerator_of(host).lock(host, card) for card in host.cards}
    found = caller.call(host_agent.card_holders, list(dict.fromkeys(locks.values())))
    return {card: found[str(lock)] for card, lock in locks.items() if str(lock) in found}


def card_states(
    store: RunStore, surveys: Mapping[str, Host], taken: Mapping[str, Taken]
) -> Iterator[str]:
    """Yield a line for each host, which says who has each card."""
    runs = {run for cards in taken.values() for run in cards.values()}
    # A run has no record yet while its deploy builds, or ever if it is another environment's.
    records = store.load_all([run for run in runs if store.has(run)])
    users = {record.id: f" of {record.user}" for record in records}
    for name, host in surveys.items():
        states: dict[str, list[int]] = {}
        for card in host.cards:
            state = accelerator_of(host).state(host, card)
            if (run := taken[name].get(card)) is not None:
                state = f"taken by run {run}{users.get(run, '')}"
            states.setdefault(state, []).append(card)
        yield f"{name}: " + "; ".join(f"{numbers(c)} {s}" for s, c in states.items())


def no_room(job: Job, kind: Accelerator[Any], lines: Sequence[str], can_wait: bool) -> InputError:
    asked = counted(sum(kind.needs(job).values()), kind.resource.upper())
    return (NoRoom if can_wait else InputError).at(
        job.where("resources"),
        "\n    ".join([f"there is no room for {asked}:", *lines]),
        f"{'Wait with --wait, or ask' if can_wait else 'Ask'} for fewer. {kind.placement_rule}",
    )


def usage(
    name: str, state: str, surveys: Sequence[tuple[Host, Taken]]
) -> tuple[Node, list[Holding]]:
    """Return what `top` shows of a host, given a survey for each kind of card that it has."""
    cards = [(card, taken) for host, taken in surveys for card in host.cards.values()]
    busy = sum(card.id in taken or not card.is_idle for card, taken in cards)
    sick = [card.id for card, _ in cards if not card.is_usable]
    runs = Counter(run for _, taken in surveys for run in taken.values())
    holdings = [Holding(run, name, Amounts(cards=count)) for run, count in runs.items()]
    return Node(name, state, Amounts(cards=len(cards)), Amounts(cards=busy), sick), holdings


def numbers(cards: Collection[int]) -> str:
    return ",".join(map(str, cards))
