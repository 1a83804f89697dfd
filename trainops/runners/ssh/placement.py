"""Which replica goes on which host and cards, and what each is told of its rank."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from trainops.accelerators import NVIDIA, accelerator_of, with_cards_hidden
from trainops.accelerators.api import Host, Policy
from trainops.plan import Plan, Replica
from trainops_supervisor import claims

RANKED = ("chief", "worker")


@dataclass(frozen=True)
class Assignment:
    role: str
    index: int
    host: str
    cards: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.role}-{self.index}"


@dataclass(frozen=True)
class Placement:
    assignments: list[Assignment]
    """In the order of the plan's replicas. The first one's host leads."""
    surveys: Mapping[str, Host] = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(each.host for each in self.assignments))

    def cards_on(self, host: str) -> list[int]:
        own = (each for each in self.assignments if each.host == host and host in self.surveys)
        return [card for each in own for card in each.cards]

    def locks_on(self, host: str) -> list[claims.Card]:
        survey = self.surveys.get(host)
        return (
            [accelerator_of(survey).lock(survey, n) for n in self.cards_on(host)] if survey else []
        )

    def docker_options(self, host: str, asks_for_gpus: bool) -> list[str]:
        """Return the options that give the host's container its cards."""
        survey, cards = self.surveys.get(host), self.cards_on(host)
        options = accelerator_of(survey).docker_options(survey, cards) if survey and cards else []
        if not self.policy.reserves_gpus:
            return [*options, "--gpus=all"] if asks_for_gpus else options
        if asks_for_gpus and cards:
            return options
        return [*options, "--env=" + "=".join(NVIDIA.no_cards_in_container)]

    @property
    def ranks(self) -> list[tuple[Host, int]]:
        """Every card that trains, in the order of the ranks."""
        ranked = (s for s in self.assignments if s.role in RANKED and s.host in self.surveys)
        return [(self.surveys[each.host], card) for each in ranked for card in each.cards]

    @property
    def ring(self) -> list[tuple[Host, list[int]]]:
        """The cards that train, by host."""
        cards: dict[str, list[int]] = {}
        for host, card in self.ranks:
            cards.setdefault(host.name, []).append(card)
        return [(self.surveys[name], own) for name, own in cards.items()]

    def rank_table(self) -> dict[str, object] | None:
        # torch_npu would use a table that it is given, even if `processes` makes other ranks.
        if self.policy.sets_own_ranks or not (ranks := self.ranks):
            return None
        return accelerator_of(ranks[0][0]).rank_table(ranks)

    def applied_to(self, plan: Plan, table_file: str, in_container: bool) -> Plan:
        """Return the plan with each replica's rank, cards and processors."""
        ranks = self._rank_variables(table_file)
        replicas = []
        for replica, assigned in zip(plan.replicas, self.assignments, strict=True):
            replica = replace(replica, env=ranks.get(assigned.name, {}) | replica.env)
            replicas.append(self._with_cards(replica, assigned, in_container))
        return with_cards_hidden(replace(plan, replicas=replicas), self.policy)

    def _rank_variables(self, table_file: str) -> dict[str, dict[str, str]]:
        """In a rank table every card is a rank. With no table, every replica is one."""
        if self.policy.sets_own_ranks:
            return {}
        table = {"RANK_TABLE_FILE": table_file} if self.rank_table() else {}
        ranked = (each for each in self.assignments if each.role in RANKED)
        counts = {each.name: len(each.cards) if table else 1 for each in ranked}
        shared = {"RANK_SIZE": str(sum(counts.values()))} | table
        firsts = zip(counts, accumulate(counts.values(), initial=0), strict=False)
        return {name: {"RANK_ID": str(first)} | shared for name, first in firsts if counts[name]}

    def _with_cards(self, replica: Replica, assigned: Assignment, in_container: bool) -> Replica:
        if not assigned.cards:
            return replica
        if not (host := self.surveys.get(assigned.host)):
            return replace(replica, env={"DEVICE_ID": str(assigned.cards[0])} | replica.env)
        seen = self.cards_on(assigned.host) if in_container else None
        return accelerator_of(host).give(replica, host, assigned.cards, self.policy, seen)


def spread(slots: Sequence[tuple[str, int]], hosts: Sequence[str]) -> Placement:
    """Spread replicas evenly over hosts, with neighbouring ranks together."""
    count = min(len(slots), len(hosts))
    return Placement(
        [Assignment(*slot, hosts[n * count // len(slots)]) for n, slot in enumerate(slots)]
    )


def on_cards(
    needs: Mapping[tuple[str, int], int],
    surveys: Mapping[str, Host],
    taken: Mapping[str, Collection[int]],
    most_hosts: int,
) -> Placement | None:
    """Place replicas on as few hosts as will do, evenly if possible. None if there is no room."""
    even = _evenly(needs, surveys, taken, most_hosts)
    if even or any(accelerator_of(host).needs_even_hosts for host in surveys.values()):
        return even
    groups = [list(surveys)] if most_hosts > 1 else [[name] for name in surveys]
    for hosts in groups:
        if assignments := _first_fit(needs, {name: surveys[name] for name in hosts}, taken):
            placement = Placement(assignments, {a.host: surveys[a.host] for a in assignments})
            return placement if len(placement.hosts) <= most_hosts else None
    return None


def _first_fit(
    needs: Mapping[tuple[str, int], int],
    surveys: Mapping[str, Host],
    taken: Mapping[str, Collection[int]],
) -> list[Assignment] | None:
    """Put each replica, the largest first, on the first host that has room for it."""
    used = {name: set(taken[name]) for name in surveys}
    placed: dict[tuple[str, int], Assignment] = {}
    for slot in sorted(filter(needs.get, needs), key=lambda slot: -needs[slot]):
        offers = ((name, _choose(host, needs[slot], used[name])) for name, host in surveys.items())
        host, cards = next(((name, cards) for name, cards in offers if cards), ("", []))
        if not cards:
            return None
        used[host].update(cards)
        placed[slot] = Assignment(*slot, host, tuple(cards))
    first = next(iter(placed.values())).host
    return [placed.get(slot) or Assignment(*slot, first) for slot in needs]


def _evenly(
    needs: Mapping[tuple[str, int], int],
    surveys: Mapping[str, Host],
    taken: Mapping[str, Collection[int]],
    most_hosts: int,
) -> Placement | None:
    """Use hosts of one chip, with equal ranks on each."""
    ranked = [slot for slot, count in needs.items() if count and slot[0] in RANKED]
    for count in range(1, min(most_hosts, len(surveys), len(ranked) or 1) + 1):
        total = sum(needs[slot] for slot in ranked)
        if total % count or len(ranked) % count:
            continue
        for chip in dict.fromkeys(host.chip for host in surveys.values()):
            offers = {
                name: _choose(host, total // count, taken[name]) if total else []
                for name, host in surveys.items()
                if host.chip == chip
            }
            free = dict([(n, cards) for n, cards in offers.items() if cards is not None][:count])
            if len(free) == count and (assignments := _assign(needs, ranked, free, surveys, taken)):
                return Placement(assignments, {a.host: surveys[a.host] for a in assignments})
    return None


def _assign(
    needs: Mapping[tuple[str, int], int],
    ranked: Sequence[tuple[str, int]],
    free: Mapping[str, list[int]],
    surveys: Mapping[str, Host],
    taken: Mapping[str, Collection[int]],
) -> list[Assignment] | None:
    hosts, left = list(free), {name: list(cards) for name, cards in free.items()}
    used = {name: {*taken[name], *cards} for name, cards in free.items()}
    assignments = []
    for slot, count in needs.items():
        if slot in ranked:
            host = hosts[ranked.index(slot) * len(hosts) // len(ranked)]
            cards, left[host] = left[host][:count], left[host][count:]
        else:
            offers = ((h, _choose(surveys[h], count, used[h])) for h in hosts if count)
            host, cards = next(((h, c) for h, c in offers if c), (hosts[0], []))
            used[host].update(cards)
        if len(cards) < count:
            return None
        assignments.append(Assignment(*slot, host, tuple(cards)))
    return assignments


def _choose(host: Host, count: int, taken: Collection[int]) -> list[int] | None:
    return accelerator_of(host).choose(host, count, taken)
