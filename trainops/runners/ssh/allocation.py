"""Finds a job its hosts and cards, and takes the cards."""

from collections.abc import Callable, Collection, Mapping, Sequence

from trainops.ascend.host import NpuHost
from trainops.config.job import Job
from trainops.errors import Finding, InputError, listing
from trainops.progress import Progress
from trainops.remote.npu import survey
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.placement import RANKED, Placement, on_cards, spread
from trainops.runners.ssh.runner import SshRunner
from trainops.runs.record import Record
from trainops_supervisor import host_agent

TRIES = 5


def allocate(runner: SshRunner, choose: Callable[[], Placement], run_id: str) -> Placement:
    """Choose a placement and hold its cards until the runner closes or starts the run."""
    for _ in range(TRIES):
        if _take(runner, placement := choose(), run_id):
            return placement
    raise InputError.at(listing(placement.hosts), "other runs keep taking its cards", "Try again.")


def place(runner: SshRunner, job: Job, resume_from: Record | None, progress: Progress) -> Placement:
    """Choose hosts and cards. A run that is resumed stays where its checkpoints are."""
    old_hosts = resume_from.hosts if resume_from else []
    hosts = old_hosts or runner.pool.hosts
    needs = {(role, index): job.resources(role).npu or 0 for role, index in job.slots()}
    if not any(needs.values()):
        hosts = hosts[: len(needs)]
    elif not (hosts := with_cards(runner, hosts)):
        remedy = "List the Ascend hosts under the group npu, or ask for none."
        raise InputError.at(job.where("resources"), "no host of this environment has NPUs", remedy)
    # A parameter server writes its part of a checkpoint, and an evaluator reads the chief's.
    needs_one_host = (
        any(role not in RANKED for role in job.replicas)
        and len(runner.one_per_filesystem(hosts)) > 1
    )
    if needs_one_host:
        progress.note("The hosts share no trainops_work_dir, so all roles will run on one of them.")
    if not any(needs.values()):
        return spread(list(needs), hosts[:1] if needs_one_host else hosts)
    surveys = survey(runner.environment, hosts)
    taken = holders(runner, surveys)
    placement = on_cards(needs, surveys, taken, 1 if needs_one_host else len(hosts))
    if placement is None or (old_hosts and placement.hosts[0] != old_hosts[0]):
        raise InputError(_no_room(job, sum(needs.values()), surveys, taken))
    return placement


def with_cards(runner: SshRunner, hosts: Sequence[str]) -> list[str]:
    """Return the hosts that have NPUs: by the inventory's groups, or else by asking them."""
    if runner.pool.prepared:
        return [host for host in hosts if host in runner.pool.npu]
    found = runner.on_each(hosts, lambda host: host.facts.has_cards)
    return [host for host in hosts if found[host]]


def holders(runner: SshRunner, surveys: Mapping[str, NpuHost]) -> dict[str, dict[int, str]]:
    """Return, for each host, the run that holds each of its taken cards."""

    def ask(host: Connection) -> dict[int, str]:
        found = host.call(host_agent.card_holders, list(surveys[host.name].cards))
        return {int(card): run for card, run in found.items()}

    return runner.on_each(surveys, ask)


def describe(placement: Placement) -> str:
    def cards(host: str) -> str:
        return f" cards {_numbers(own)}" if (own := placement.cards_on(host)) else ""

    return "; ".join(host + cards(host) for host in placement.hosts)


def _take(runner: SshRunner, placement: Placement, run_id: str) -> bool:
    """Take all the cards or none. Hosts go in one order, so one of two competing runs wins."""
    for host in sorted(placement.surveys):
        cards = placement.cards_on(host)
        if not runner.connection(host).call(host_agent.take_cards, cards, run_id):
            for other in placement.surveys:
                runner.connection(other).call(host_agent.release, host_agent.CARDS)
            return False
    return True


def _no_room(
    job: Job, count: int, surveys: Mapping[str, NpuHost], taken: Mapping[str, Mapping[int, str]]
) -> Finding:
    lines = []
    for name, host in surveys.items():
        states: dict[str, list[int]] = {}
        for card in host.cards.values():
            state = "busy" if not card.is_idle else "free" if card.is_usable else card.health
            state = f"taken by run {taken[name][card.id]}" if card.id in taken[name] else state
            states.setdefault(state, []).append(card.id)
        lines.append(f"\n    {name}: " + "; ".join(f"{_numbers(c)} {s}" for s, c in states.items()))
    return Finding(
        job.where("resources"),
        f"there is no room for {count} NPUs:{''.join(lines)}",
        "Wait, or ask for fewer. A run takes 1, 2, 4 or 8 cards on each host, and on a 910 up to "
        "4 must lie within 0-3 or 4-7.",
    )


def _numbers(cards: Collection[int]) -> str:
    return ",".join(map(str, cards))
