"""This machine's GPUs: giving them to a run, and showing who holds them."""

import os
import shutil
import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from trainops.accelerators import NVIDIA
from trainops.errors import Finding, InputError, NoRoom
from trainops.plan import Plan
from trainops.progress import Stage
from trainops.remote.gpu import GpuHost, this_machine
from trainops.runners import cards
from trainops.runners.agent import Caller
from trainops.runners.api import RemoteLauncher, Runner
from trainops.runners.capacity import Capacity
from trainops.runners.local.launcher import LocalLauncher
from trainops.runners.waiting import WaitingList, with_copy_of_code
from trainops.runs.record import Record
from trainops_supervisor import claims

TRIES = 5
Choice = tuple[GpuHost, list[list[int]]]
"""The machine, and the cards of each replica."""


class GpuLauncher(LocalLauncher, RemoteLauncher):
    """For a job that reserves GPUs. It has the stage that finds room."""

    _choice: Choice | None = None

    def playbooks(self) -> list[str]:
        return []

    def check_room(self) -> list[Finding]:
        return self._check(self._choose())

    def allocate(self, record: Record, stage: Stage) -> None:
        record.waits = self.options.wait
        if self.options.wait:
            self.target = with_copy_of_code(self.target, self.runner.cleanup)
            choice = _waiting(self.runner).wait(lambda: self._take(record), record, self.progress)
        else:
            choice = self._take(record)
        self._choice = choice
        self.progress.raise_or_warn(self._check(choice))
        record.cards = {choice[0].name: _ids(choice)}
        stage.tell(f"cards {cards.numbers(_ids(choice))}")

    def plan(self, run_id: str) -> Plan:
        plan, (host, given) = super().plan(run_id), self._choice or self._choose()
        replicas = [
            NVIDIA.give(replica, host, own, self.policy) if own else replica
            for replica, own in zip(plan.replicas, given, strict=True)
        ]
        return replace(plan, replicas=replicas)

    def _take(self, record: Record) -> Choice:
        for _ in range(TRIES):
            choice = self._choose()
            with suppress(claims.Taken):
                locks = claims.take([NVIDIA.lock(choice[0], n) for n in _ids(choice)], record.id)
                self.locks += [self.runner.cleanup.enter_context(os.fdopen(n, "rb")) for n in locks]
                return choice
        raise NoRoom.at(socket.gethostname(), "other runs keep taking its cards", "Try again.")

    def _choose(self) -> Choice:
        host = this_machine(socket.gethostname())
        taken = cards.holders_on(Caller(), host)
        if given := self._fit(host, taken):
            return host, given
        lines = cards.card_states(self.store, {host.name: host}, {host.name: taken})
        raise cards.no_room(self.job, NVIDIA, list(lines), bool(self._fit(host.vacated(), ())))

    def _fit(self, host: GpuHost, taken: Collection[int]) -> list[list[int]] | None:
        needs = NVIDIA.needs(self.job).values()
        if (free := NVIDIA.choose(host, sum(needs), taken)) is None:
            return None
        return [[free.pop(0) for _ in range(count)] for count in needs]

    def _check(self, choice: Choice) -> list[Finding]:
        return NVIDIA.check(self.target.environment, [(choice[0], _ids(choice))])


def capacity(runner: Runner) -> Capacity:
    name, surveys, warnings = socket.gethostname(), [], []
    if shutil.which("nvidia-smi"):
        try:
            host = this_machine(name)
            surveys.append((host, cards.holders_on(Caller(), host)))
        except InputError as error:
            warnings += [replace(finding, severity="warning") for finding in error.findings]
    node, holdings = cards.usage(name, "ready", surveys)
    return Capacity([node], holdings, list(_waiting(runner).waiters()), warnings)


def _ids(choice: Choice) -> list[int]:
    return [card for own in choice[1] for card in own]


def _waiting(runner: Runner) -> WaitingList:
    return WaitingList(runner.environment, Caller(), str(runner.store.root))
