"""Finds a job its hosts and cards, and takes the cards."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from trainops.accelerators import NVIDIA, reserved_for
from trainops.accelerators.api import Accelerator, Host, Policy
from trainops.config.job import Job
from trainops.errors import Finding, InputError, NoRoom, listing, raise_on_errors
from trainops.progress import Progress
from trainops.remote.liveness import left_out
from trainops.remote.surveys import answered, failures
from trainops.runners import cards
from trainops.runners.ssh.candidates import Candidates, candidates
from trainops.runners.ssh.placement import RANKED, Placement, on_cards, spread
from trainops.runners.ssh.runner import SshRunner
from trainops.runs.record import Record
from trainops_supervisor import host_agent

TRIES = 5
UNDO = "Wait with --wait, or put one back: invoke drain HOST --undo"


def allocate(runner: SshRunner, choose: Callable[[], Placement], run_id: str) -> Placement:
    """Choose a placement and hold its cards until the runner closes or starts the run."""
    for _ in range(TRIES):
        if _take(runner, placement := choose(), run_id):
            return placement
    raise NoRoom.at(listing(placement.hosts), "other runs keep taking its cards", "Try again.")


def place(runner: SshRunner, job: Job, resume_from: Record | None, progress: Progress) -> Placement:
    """Choose hosts and cards. A run that is resumed stays where its checkpoints are."""
    old_hosts = resume_from.hosts if resume_from else []
    policy = Policy.of(job, runner.environment)
    kind = reserved_for(job, policy)
    # A job that reserves no GPU still belongs where the inventory says that they are.
    shares_gpus = any(NVIDIA.needs(job).values()) and runner.cluster.gpu
    wanted = kind or (NVIDIA if shares_gpus else None)
    found = candidates(runner, old_hosts, wanted, None if kind else len(job.slots()))
    progress.warn_once(map(left_out, found.down.values()))
    if kind and not (found.hosts or found.drained):
        problem = f"no host of this environment has {kind.resource.upper()}s"
        remedy = f"List the {kind.vendor} hosts under the group {kind.resource}, or ask for none."
        raise InputError.at(job.where("resources"), problem, remedy)
    hosts = found.hosts
    if not (hosts or kind):
        raise NoRoom.at(listing(found.drained), "drained, so no host is left for the run", UNDO)
    # A parameter server writes its part of a checkpoint, and an evaluator reads the chief's.
    needs_one_host = (
        any(role not in RANKED for role in job.replicas)
        and len(runner.one_per_filesystem(hosts)) > 1
    )
    if needs_one_host:
        progress.note("The hosts share no trainops_work_dir, so all roles will run on one of them.")
    if kind:
        placement = _on_cards(runner, job, kind, found, needs_one_host, progress)
    else:
        placement = spread(job.slots(), hosts[:1] if needs_one_host else hosts)
    return replace(placement, policy=policy)


def holders(runner: SshRunner, surveys: Mapping[str, Host]) -> dict[str, dict[int, str]]:
    """Return, for each host, the run that holds each of its taken cards."""
    return runner.on_each(surveys, lambda host: cards.holders_on(host, surveys[host.name]))


def describe(placement: Placement) -> str:
    def own(host: str) -> str:
        return f" cards {cards.numbers(ids)}" if (ids := placement.cards_on(host)) else ""

    return "; ".join(host + own(host) for host in placement.hosts)


def _on_cards(
    runner: SshRunner,
    job: Job,
    kind: Accelerator[Any],
    found: Candidates,
    needs_one_host: bool,
    progress: Progress,
) -> Placement:
    def fit(surveys: Mapping[str, Host], taken: Mapping[str, Collection[int]]) -> Placement | None:
        placement = on_cards(kind.needs(job), surveys, taken, 1 if needs_one_host else len(surveys))
        is_away = placement and found.leads and placement.hosts[0] not in found.leads
        return None if is_away else placement

    answers = kind.survey_each(runner.environment, found.hosts)
    surveys, broken = answered(answers), failures(answers)
    taken = holders(runner, surveys)
    if placement := fit(surveys, taken):
        progress.warn_once(map(_left_out, broken))
        return placement
    # A drained host may be under repair, with no driver.
    resting = kind.survey_each(runner.environment, found.drained)
    every = surveys | answered(resting)
    idle = {n: every[n].vacated() for n in dict.fromkeys([*found.leads, *every]) if n in every}
    can_wait = bool(fit(idle, dict.fromkeys(idle, ())) or failures(resting))
    if not can_wait:
        raise_on_errors(broken)
    lines = list(cards.card_states(runner.store, surveys, taken))
    lines += [f"{each.where}: {each.problem}" for each in broken]
    lines += [f"{host}: drained" for host in found.drained]
    lines += [f"{host}: cannot be reached" for host in found.down]
    raise cards.no_room(job, kind, lines, can_wait)


def _left_out(failure: Finding) -> Finding:
    return replace(failure, problem=f"is left out: {failure.problem}", severity="warning")


def _take(runner: SshRunner, placement: Placement, run_id: str) -> bool:
    """Take all the cards or none. Hosts go in one order, so one of two competing runs wins."""
    for host in sorted(placement.surveys):
        locks = placement.locks_on(host)
        if not runner.connection(host).call(host_agent.take_cards, locks, run_id):
            for other in placement.surveys:
                runner.connection(other).call(host_agent.release, host_agent.CARDS)
            return False
    return True
