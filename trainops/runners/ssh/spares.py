"""Spare hosts: made ready at deploy, so that a run can move to one with nobody watching.

A spare gets the Python or image, the code and the inputs. It holds no card, runs no process and has
no secret until it is taken. Whatever goes wrong with one is a warning, and it is left out.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from trainops.accelerators import accelerator_of
from trainops.accelerators.api import Host
from trainops.errors import Finding, InputError, TrainopsError, raise_on_errors
from trainops.progress import Progress
from trainops.remote.liveness import left_out
from trainops.runners.ssh import commands
from trainops.runners.ssh.candidates import candidates
from trainops.runners.ssh.checks import check_hosts
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.placement import Placement, on_cards
from trainops.runners.ssh.runner import SshRunner

T = TypeVar("T")
SSH_OR_FAIL = '"$@" 2>&1 || exit 1'


def moves(placement: Placement, old: str, new: Host) -> Iterator[Placement]:
    """Yield each way to move one host's replicas to cards of `new`, which may be the same host.

    The sets of cards do not overlap, so a card that fails rules out only one of them.
    """
    needs = {(a.role, a.index): len(a.cards) for a in placement.assignments if a.host == old}
    taken, idle = set(placement.cards_on(new.name)), {new.name: new.vacated()}
    while (found := on_cards(needs, idle, {new.name: taken}, 1)) and found.cards_on(new.name):
        taken.update(found.cards_on(new.name))
        moved = {each.name: each for each in found.assignments}
        surveys = {name: each for name, each in placement.surveys.items() if name != old}
        assignments = [moved.get(each.name, each) for each in placement.assignments]
        yield replace(placement, assignments=assignments, surveys=surveys | idle)


class Spares:
    def __init__(self, runner: SshRunner, progress: Progress) -> None:
        self.runner, self.progress = runner, progress
        self.trials: dict[str, Placement] = {}
        """For each spare, the run as it would be with that host in place of one of its own."""
        self._left_out: set[str] = set()

    @property
    def hosts(self) -> list[str]:
        return list(self.trials)

    def choose(self, placement: Placement, retries: int) -> None:
        """A run on one host has use for a spare only if it has cards, which may fail."""
        count = min(retries, self.runner.environment.settings.trainops_spare_hosts)
        can_move = len(placement.hosts) > 1 or placement.surveys
        if not (count and can_move and set(self.runner.pool.hosts) - set(placement.hosts)):
            return
        with self._leaving_out("spare hosts"):
            for host, trial in self._trials(placement, count):
                with self._leaving_out(host):
                    self._check(host, trial, placement)
                    self.trials[host] = trial
                if len(self.trials) == count:
                    break

    def tolerant(self, work: Callable[[Connection], T]) -> Callable[[Connection], T | None]:
        """Return `work`, changed so that a spare on which it fails is left out."""

        def attempt(host: Connection) -> T | None:
            if host.name in self.trials:
                with self._leaving_out(host.name):
                    return work(host)
                return None
            return None if host.name in self._left_out else work(host)

        return attempt

    def on_each_storage(self, hosts: Iterable[str], work: Callable[[Connection], None]) -> None:
        """Work on the first of the hosts that share a work folder. If that fails, all go."""
        firsts = self.runner.one_per_filesystem(hosts)
        self.runner.on_each(firsts, self.tolerant(work))
        failed = set(map(self.runner.storage_of, self._left_out.intersection(firsts)))
        for host in [host for host in self.trials if self.runner.storage_of(host) in failed]:
            del self.trials[host]
            self._left_out.add(host)

    def _trials(self, placement: Placement, count: int) -> Iterator[tuple[str, Placement]]:
        runner, first = self.runner, next(iter(placement.surveys.values()), None)
        kind = accelerator_of(first) if first else None
        found = candidates(runner, [], kind, None if kind else len(placement.hosts) + count)
        self.progress.warn_once(map(left_out, found.down.values()))
        others = [host for host in found.hosts if host not in placement.hosts]
        if not (kind and first):
            for host in others:
                old = placement.hosts[-1]
                moved = [
                    replace(a, host=host) if a.host == old else a for a in placement.assignments
                ]
                yield host, replace(placement, assignments=moved)
            return
        answers = kind.survey_each(runner.environment, others).values()
        alike = [s for s in answers if not isinstance(s, InputError) and s.chip == first.chip]
        for survey in sorted(alike, key=lambda s: sum(not c.is_idle for c in s.cards.values())):
            ways = (way for old in placement.hosts[::-1] for way in moves(placement, old, survey))
            if trial := next(ways, None):
                yield survey.name, trial

    def _check(self, name: str, trial: Placement, placement: Placement) -> None:
        runner = self.runner
        host, lead = runner.connection(name), runner.connection(placement.hosts[0])
        if host.facts.machine != lead.facts.machine:
            problem = f"is {host.facts.machine}, and {lead.name} is {lead.facts.machine}"
            raise InputError.at(name, problem, "A run's hosts are all alike.")
        raise_on_errors(check_hosts(runner, trial))
        storages = set(map(runner.storage_of, placement.hosts))
        if runner.storage_of(name) not in storages and len(storages) == 1 < len(placement.hosts):
            problem = "does not share trainops_work_dir with the run's hosts"
            raise InputError.at(name, problem, "Mount it there.")
        words = [*commands.ssh(lead.facts), "-oBatchMode=yes", "-oConnectTimeout=10"]
        done = lead.ssh.attempt("sh", "-c", SSH_OR_FAIL, "sh", *words, "--", host.address, "true")
        if done.returncode:
            said = done.stdout.decode(errors="replace").strip().rpartition("\n")[2]
            remedy = "playbooks/trainers.yml sets up SSH between the hosts."
            raise InputError.at(name, f"cannot be reached from {lead.name}: {said}", remedy)

    @contextmanager
    def _leaving_out(self, host: str) -> Iterator[None]:
        try:
            yield
        except TrainopsError as error:
            self.trials.pop(host, None)
            self._left_out.add(host)
            first = next(f for f in error.findings if f.severity == "error")
            cause = first.problem if first.where == host else f"{first.where}: {first.problem}"
            problem = f"left out, so this run cannot move there: {cause}"
            self.progress.warn(Finding(host, problem, first.remedy, "warning"))
