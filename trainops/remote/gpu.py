"""The survey of an NVIDIA host: trainops_nvidia's probe runs there, and is read here."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, listing
from trainops.remote.ssh import Ssh
from trainops.remote.surveys import survey_with
from trainops_files.tool_output import last_line
from trainops_nvidia import probe, survey
from trainops_nvidia.cards import Gpu, Info, Unreadable, read

VISIBLE = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class GpuHost:
    resource: ClassVar[str] = "gpu"

    name: str
    address: str
    cards: dict[int, Gpu]
    driver: str | None = None
    cuda: str | None = None
    """The newest CUDA that the driver supports."""
    warnings: tuple[Finding, ...] = ()
    visible: str | None = None
    """On this machine, the shell's CUDA_VISIBLE_DEVICES."""
    env_scripts: list[str] = field(default_factory=list)
    container_mounts: list[str] = field(default_factory=list)
    """These two are empty: CUDA comes with a job's packages, and Docker mounts the driver."""

    @property
    def chip(self) -> str:
        return listing(sorted({card.name for card in self.cards.values() if card.uuid}))

    @property
    def offered(self) -> list[Gpu]:
        """The cards that the shell allows. As in CUDA, the list ends at a word that names none."""
        if self.visible is None:
            return list(self.cards.values())
        cards: list[Gpu] = []
        for word in map(str.strip, self.visible.split(",")):
            named = [card for card in self.cards.values() if _is_named(card, word)]
            if len(named) != 1 or named[0] in cards:
                break
            cards += named
        return cards

    def faults(self, ids: Iterable[int]) -> Iterator[Finding]:
        for number in ids:
            for problem, remedy, is_critical in self.cards[number].faults:
                where, remedy = f"{self.name}, card {number}", remedy.replace("INDEX", str(number))
                yield Finding(where, problem, remedy, "error" if is_critical else "warning")

    def all_warnings(self) -> list[Finding]:
        """For a look at the host, where a card's fault stops nothing."""
        return [*self.warnings, *(replace(f, severity="warning") for f in self.faults(self.cards))]

    def vacated(self) -> Self:
        cards = {n: card._replace(pids=(), memory_used_mb=0) for n, card in self.cards.items()}
        return replace(self, cards=cards)


def survey_each(environment: Environment, hosts: Sequence[str]) -> dict[str, GpuHost | InputError]:
    pythons = {
        host: environment.inventory.variable(host, "ansible_python_interpreter")
        for host in hosts
        if host in environment.inventory.hosts
    }

    def survey_host(ssh: Ssh, address: str) -> GpuHost:
        if ssh.destination is None:
            return this_machine(ssh.host, address)
        python = pythons[ssh.host] if pythons[ssh.host].startswith("/") else "python3"
        return _read(ssh.host, address, partial(survey.read, _ask(ssh, python)))

    return survey_with(environment, hosts, survey_host)


def this_machine(name: str, address: str = "127.0.0.1") -> GpuHost:
    host = _read(name, address, partial(survey.read, probe.collect(survey.SECONDS)))
    return replace(host, visible=os.environ.get(VISIBLE))


def parse(text: str, where: str) -> GpuHost:
    """Read what nvidia-smi printed, in any of its layouts."""
    return _read(where, "", partial(read, text))


def _ask(ssh: Ssh, python: str) -> dict[str, object]:
    # A failed try with no password would count towards locking the account.
    as_root, stdin = ssh.as_root(()) if ssh.sudo_password else (("sudo", "-n"), b"")
    program = (python, "-I", "-c", Path(probe.__file__).read_text())
    done = ssh.attempt(*program, str(survey.SECONDS), *as_root, stdin=stdin)
    try:
        return dict(json.loads(done.stdout.strip().rpartition(b"\n")[2]))
    except (ValueError, TypeError) as error:
        said = last_line((done.stderr or done.stdout).decode(errors="replace"))
        remedy = "Install Python 3.6 or later there, or set ansible_python_interpreter."
        problem = f"could not be asked about its cards: {said}"
        raise InputError.at(ssh.host, problem, remedy) from error


def _read(name: str, address: str, reader: Callable[[str], Info]) -> GpuHost:
    try:
        info = reader(name)
    except Unreadable as error:
        raise InputError.at(*error.args) from error
    cards = {card.id: card for card in info.cards}
    warnings = tuple(Finding(name, *warning, "warning") for warning in info.warnings)
    return GpuHost(name, address, cards, info.driver, info.cuda, warnings)


def _is_named(card: Gpu, word: str) -> bool:
    return word == str(card.id) or (word.startswith("GPU-") and (card.uuid or "").startswith(word))
