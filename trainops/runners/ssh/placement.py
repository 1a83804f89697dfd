"""Which replica goes on which host and cards, and what each is told of its rank."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from trainops.ascend import ranktable, topology
from trainops.ascend.host import NpuHost
from trainops.plan import Plan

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
    surveys: Mapping[str, NpuHost] = field(default_factory=dict)

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(each.host for each in self.assignments))

    def cards_on(self, host: str) -> list[int]:
        own = (each for each in self.assignments if each.host == host and host in self.surveys)
        return [card for each in own for card in each.cards]

    @property
    def ranks(self) -> list[tuple[NpuHost, int]]:
        """Every card that trains, in the order of the ranks."""
        ranked = (s for s in self.assignments if s.role in RANKED and s.host in self.surveys)
        return [(self.surveys[each.host], card) for each in ranked for card in each.cards]

    @property
    def ring(self) -> list[tuple[NpuHost, list[int]]]:
        """The cards that train, by host."""
        cards: dict[str, list[int]] = {}
        for host, card in self.ranks:
            cards.setdefault(host.name, []).append(card)
        return [(self.surveys[name], own) for name, own in cards.items()]

    def rank_table(self) -> dict[str, object] | None:
        return dict(ranktable.for_ranks(self.ranks).as_json()) if self.ranks else None

    def applied_to(self, plan: Plan, table_file: str, in_container: bool) -> Plan:
        """Return the plan with each replica's rank, cards and processors."""
        size = len(self.ranks) or sum(assigned.role in RANKED for assigned in self.assignments)
        replicas, rank = [], 0
        for replica, assigned in zip(plan.replicas, self.assignments, strict=True):
            env = self._devices(assigned, in_container)
            if assigned.role in RANKED and (assigned.cards or not self.ranks):
                env |= {"RANK_ID": str(rank), "RANK_SIZE": str(size)}
                env |= {"RANK_TABLE_FILE": table_file} if self.ranks else {}
                rank += len(assigned.cards) or 1
            cards = self.surveys[assigned.host].cards if assigned.host in self.surveys else {}
            cpus = {cpu for card in assigned.cards if card in cards for cpu in cards[card].cpus}
            replicas.append(replace(replica, env=env | replica.env, cpus=sorted(cpus)))
        return replace(plan, replicas=replicas)

    def _devices(self, assigned: Assignment, in_container: bool) -> dict[str, str]:
        if not assigned.cards:
            return {}
        if assigned.host not in self.surveys:
            return {"DEVICE_ID": str(assigned.cards[0])}
        # CANN counts the cards that it can see from 0, and a container sees only its own.
        cards = self.surveys[assigned.host].cards
        seen = sorted(self.cards_on(assigned.host))
        logical = [seen.index(c) if in_container else cards[c].logical_id for c in assigned.cards]
        env = {"DEVICE_ID": str(assigned.cards[0]), "ASCEND_DEVICE_ID": str(logical[0])}
        if len(logical) > 1:
            env |= {"ASCEND_RT_VISIBLE_DEVICES": ",".join(map(str, logical))}
            env |= {"ASCEND_DEVICE_ID": "0"}
        return env


def spread(slots: Sequence[tuple[str, int]], hosts: Sequence[str]) -> Placement:
    """Spread replicas evenly over hosts, with neighbouring ranks together."""
    count = min(len(slots), len(hosts))
    return Placement(
        [Assignment(*slot, hosts[n * count // len(slots)]) for n, slot in enumerate(slots)]
    )


def on_cards(
    needs: Mapping[tuple[str, int], int],
    surveys: Mapping[str, NpuHost],
    taken: Mapping[str, Collection[int]],
    most_hosts: int,
) -> Placement | None:
    """Place replicas on as few hosts as will do, with equal ranks on each. None if none will."""
    ranked = [slot for slot, count in needs.items() if count and slot[0] in RANKED]
    for count in range(1, min(most_hosts, len(surveys), len(ranked) or 1) + 1):
        total = sum(needs[slot] for slot in ranked)
        if total % count or len(ranked) % count:
            continue
        for chip in dict.fromkeys(host.chip for host in surveys.values()):
            offers = {
                name: topology.choose(host, total // count, taken[name]) if total else []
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
    surveys: Mapping[str, NpuHost],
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
            offers = ((h, topology.choose(surveys[h], count, used[h])) for h in hosts if count)
            host, cards = next(((h, c) for h, c in offers if c), (hosts[0], []))
            used[host].update(cards)
        if len(cards) < count:
            return None
        assignments.append(Assignment(*slot, host, tuple(cards)))
    return assignments
