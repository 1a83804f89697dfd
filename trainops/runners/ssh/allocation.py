"""The cluster stage on hosts: find a job its hosts and cards, check them, and take the cards."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from trainops.ascend.host import NpuHost
from trainops.checks.npu import check_cann, check_cards
from trainops.config.job import Job
from trainops.errors import Finding, InputError, listing
from trainops.progress import Progress
from trainops.remote.npu import survey
from trainops.runners.ssh import placement as seats
from trainops.runners.ssh.checks import check_together
from trainops.runners.ssh.commands import Toolchain
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.placement import RANKED, Placement
from trainops.runners.ssh.runner import SshRunner
from trainops.runs.record import Record

TRIES = 5


def seat(
    runner: SshRunner,
    choose: Callable[[Record | None], Placement],
    earlier: Record | None,
    run_id: str | None,
) -> tuple[Placement, list[Finding]]:
    """With a run's id, the cards are held until the runner closes or starts that run."""
    for _ in range(TRIES):
        seating = choose(earlier)
        if run_id is None or _take(runner, seating, run_id):
            break
    else:
        raise InputError.at(
            listing(seating.hosts), "other runs keep taking its cards", "Try again."
        )
    runner.on_each(seating.hosts, lambda link: link.facts)
    findings = list(check_together(runner.store.link, list(map(runner.link, seating.hosts))))
    return seating, findings + (
        check_cards(runner.environment, seating.ring) if seating.ring else []
    )


def place(runner: SshRunner, job: Job, earlier: Record | None, progress: Progress) -> Placement:
    """A run that is resumed stays where its checkpoints are."""
    hosts = earlier.hosts if earlier and earlier.hosts else runner.pool.hosts
    needs = {(role, index): job.resources(role).npu or 0 for role, index in job.slots()}
    if not any(needs.values()):
        hosts = hosts[: len(needs)]
    elif not (hosts := with_cards(runner, hosts)):
        remedy = "List the Ascend hosts under the group npu, or ask for none."
        raise InputError.at(job.where("resources"), "no host of this environment has NPUs", remedy)
    # A parameter server writes its part of a checkpoint, and an evaluator reads the chief's.
    is_bound = any(role not in RANKED for role in job.replicas) and len(runner.apart(hosts)) > 1
    if is_bound:
        progress.note("The hosts share no trainops_work_dir, so all roles will run on one of them.")
    if not any(needs.values()):
        return seats.spread(list(needs), hosts[:1] if is_bound else hosts)
    surveys = survey(runner.environment, hosts)
    taken = holders(runner, surveys)
    seating = seats.on_cards(needs, surveys, taken, 1 if is_bound else len(hosts))
    if seating is None or (earlier and earlier.hosts and seating.hosts[0] != earlier.hosts[0]):
        raise InputError(_no_room(job, sum(needs.values()), surveys, taken))
    return seating


def with_cards(runner: SshRunner, hosts: Sequence[str]) -> list[str]:
    """The inventory says which. Where it has no such groups, the hosts do."""
    if runner.pool.prepared:
        return [host for host in hosts if host in runner.pool.npu]
    found = runner.on_each(hosts, lambda link: link.facts.has_cards)
    return [host for host in hosts if found[host]]


def holders(runner: SshRunner, surveys: Mapping[str, NpuHost]) -> dict[str, dict[int, str]]:
    """For each host, the run that has each card that is taken."""

    def ask(link: Connection) -> dict[int, str]:
        found = link.ask("holders", cards=list(surveys[link.host].cards))["holders"]
        return {int(card): run for card, run in found.items()}

    return runner.on_each(surveys, ask)


def check_toolchains(
    runner: SshRunner, seating: Placement, toolchains: Mapping[str, Toolchain]
) -> list[Finding]:
    def check(link: Connection) -> list[Finding]:
        toolchain = toolchains[link.host]
        host = replace(seating.surveys[link.host], env_scripts=list(toolchain.scripts))
        return check_cann(runner.environment, host, toolchain.trial(link.facts))

    return [
        finding for found in runner.on_each(seating.surveys, check).values() for finding in found
    ]


def describe(seating: Placement) -> str:
    def cards(host: str) -> str:
        return f" cards {_numbers(own)}" if (own := seating.cards_on(host)) else ""

    return "; ".join(host + cards(host) for host in seating.hosts)


def _take(runner: SshRunner, seating: Placement, run_id: str) -> bool:
    """In one order of hosts, so that of two rivals one gets all."""
    for host in sorted(seating.surveys):
        if not runner.link(host).ask("take", cards=seating.cards_on(host), run=run_id)["is_ours"]:
            runner.on_each(seating.surveys, lambda link: link.ask("release", names=["cards"]))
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
