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
    seats: list[Assignment]
    """In the order of the plan's replicas. The first one's host leads."""
    surveys: Mapping[str, NpuHost] = field(default_factory=dict)

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(seat.host for seat in self.seats))

    def cards_on(self, host: str) -> list[int]:
        own = (seat for seat in self.seats if seat.host == host and host in self.surveys)
        return [card for seat in own for card in seat.cards]

    @property
    def ranks(self) -> list[tuple[NpuHost, int]]:
        """A rank table has a rank for every card that trains."""
        ranked = (s for s in self.seats if s.role in RANKED and s.host in self.surveys)
        return [(self.surveys[seat.host], card) for seat in ranked for card in seat.cards]

    @property
    def ring(self) -> list[tuple[NpuHost, list[int]]]:
        """The same, by host."""
        cards: dict[str, list[int]] = {}
        for host, card in self.ranks:
            cards.setdefault(host.name, []).append(card)
        return [(self.surveys[name], own) for name, own in cards.items()]

    def rank_table(self) -> dict[str, object] | None:
        return dict(ranktable.for_ranks(self.ranks).as_json()) if self.ranks else None

    def applied_to(self, plan: Plan, table_file: str, in_container: bool) -> Plan:
        """The plan, with each replica's rank, cards and processors."""
        size = len(self.ranks) or sum(seat.role in RANKED for seat in self.seats)
        replicas, rank = [], 0
        for replica, seat in zip(plan.replicas, self.seats, strict=True):
            env = self._devices(seat, in_container)
            if seat.role in RANKED and (seat.cards or not self.ranks):
                env |= {"RANK_ID": str(rank), "RANK_SIZE": str(size)}
                env |= {"RANK_TABLE_FILE": table_file} if self.ranks else {}
                rank += len(seat.cards) or 1
            cards = self.surveys[seat.host].cards if seat.host in self.surveys else {}
            cpus = {cpu for card in seat.cards if card in cards for cpu in cards[card].cpus}
            replicas.append(replace(replica, env=env | replica.env, cpus=sorted(cpus)))
        return replace(plan, replicas=replicas)

    def _devices(self, seat: Assignment, in_container: bool) -> dict[str, str]:
        if not seat.cards:
            return {}
        if seat.host not in self.surveys:
            return {"DEVICE_ID": str(seat.cards[0])}
        # CANN counts the cards that it can see from 0, and a container sees only its own.
        cards = self.surveys[seat.host].cards
        seen = sorted(self.cards_on(seat.host))
        logical = [seen.index(c) if in_container else cards[c].logical_id for c in seat.cards]
        env = {"DEVICE_ID": str(seat.cards[0]), "ASCEND_DEVICE_ID": str(logical[0])}
        if len(logical) > 1:
            env |= {"ASCEND_RT_VISIBLE_DEVICES": ",".join(map(str, logical))}
            env |= {"ASCEND_DEVICE_ID": "0"}
        return env


def spread(slots: Sequence[tuple[str, int]], hosts: Sequence[str]) -> Placement:
    """Evenly, with neighbouring ranks together."""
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
    """On as few hosts as will do, with the same number of ranks on each. None if none will."""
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
            if len(free) == count and (seats := _deal(needs, ranked, free, surveys, taken)):
                return Placement(seats, {seat.host: surveys[seat.host] for seat in seats})
    return None


def _deal(
    needs: Mapping[tuple[str, int], int],
    ranked: Sequence[tuple[str, int]],
    free: Mapping[str, list[int]],
    surveys: Mapping[str, NpuHost],
    taken: Mapping[str, Collection[int]],
) -> list[Assignment] | None:
    hosts, left = list(free), {name: list(cards) for name, cards in free.items()}
    used = {name: {*taken[name], *cards} for name, cards in free.items()}
    seats = []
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
        seats.append(Assignment(*slot, host, tuple(cards)))
    return seats
