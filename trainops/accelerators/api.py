"""What a kind of card must do: survey, health, placement and a process's variables."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, Self, TypeVar

from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding, InputError
from trainops.plan import Replica
from trainops_supervisor import claims


class Card(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def health(self) -> str: ...
    @property
    def is_usable(self) -> bool: ...
    @property
    def is_idle(self) -> bool: ...


class Host(Protocol):
    """A host and its cards, as a survey found them."""

    resource: ClassVar[str]

    @property
    def name(self) -> str: ...
    @property
    def address(self) -> str: ...
    @property
    def chip(self) -> str: ...
    @property
    def cards(self) -> Mapping[int, Card]: ...
    @property
    def env_scripts(self) -> list[str]: ...
    @property
    def container_mounts(self) -> list[str]: ...

    def vacated(self) -> Self:
        """Return the host as it would be if nothing held its cards."""


H = TypeVar("H", bound=Host)


@dataclass(frozen=True)
class Policy:
    """How a job gets cards. The defaults are what released jobs rely on."""

    reserves_gpus: bool = False
    """Whether each replica gets only the GPUs that it asks for."""
    sets_own_ranks: bool = False
    """Whether the framework numbers the ranks, and each picks a card among its replica's."""

    @classmethod
    def of(cls, job: Job, environment: Environment) -> "Policy":
        is_pytorch = job.spec.framework == "pytorch"
        return cls(is_pytorch or environment.settings.trainops_reserve_gpus, is_pytorch)


class Accelerator(ABC, Generic[H]):
    resource: ClassVar[str]
    """Its key under `resources`. Its inventory group and its tasks have the same name."""
    vendor: ClassVar[str]
    visible_variable: ClassVar[str]
    """The variable that lists the cards that a process may use."""
    no_cards_in_container: ClassVar[tuple[str, str]]
    """The variable and value with which the vendor's container runtime adds no card."""
    presence_test: ClassVar[str]
    """A shell command that succeeds on a host that has its driver."""
    needs_group: ClassVar[bool] = False
    """Whether, of hosts that playbooks prepare, only those in its group have its cards."""
    needs_even_hosts: ClassVar[bool] = False
    """Whether a run's hosts must have the same chip, and each give as many cards."""
    placement_rule: ClassVar[str]
    """What to tell a user whose job does not fit."""

    def asked(self, job: Job, role: str) -> int:
        return getattr(job.resources(role), self.resource) or 0

    def needs(self, job: Job) -> dict[tuple[str, int], int]:
        """Return how many cards each replica asks for, by its role and index."""
        return {(role, index): self.asked(job, role) for role, index in job.slots()}

    @abstractmethod
    def is_reserved(self, policy: Policy) -> bool:
        """Whether a job that asks for these cards is given particular ones, and locks them."""

    @abstractmethod
    def is_hidden(self, policy: Policy) -> bool:
        """Whether a replica sees only the cards that it was given."""

    @abstractmethod
    def survey_each(
        self, environment: Environment, hosts: Sequence[str]
    ) -> Mapping[str, H | InputError]:
        """Ask the hosts about their cards, in parallel. It changes nothing."""

    @abstractmethod
    def warnings(self, host: H) -> list[Finding]:
        """Return all that a survey found amiss, whether or not it would stop a job."""

    def state(self, host: H, card: int) -> str:
        """Return `free`, `busy`, or in a few words why the card cannot be used."""
        found = host.cards[card]
        return "busy" if not found.is_idle else "free" if found.is_usable else found.health

    @abstractmethod
    def choose(self, host: H, count: int, taken: Collection[int]) -> list[int] | None:
        """Return usable, idle cards that can work together, or None if there is no room."""

    @abstractmethod
    def lock(self, host: H, card: int) -> claims.Card:
        """Return the name under which a run locks the card."""

    @abstractmethod
    def check(
        self, environment: Environment, chosen: Sequence[tuple[H, Sequence[int]]]
    ) -> list[Finding]:
        """Preflight: return what is wrong with these cards, alone and as one job's."""

    def check_python(
        self, environment: Environment, host: H, python: Sequence[str], scripts: Sequence[str]
    ) -> list[Finding]:
        """Return what the job's Python lacks of the host's software, after these scripts."""
        return []

    def rank_table(self, ranks: Sequence[tuple[H, int]]) -> dict[str, object] | None:
        """Return the file that names each card's rank, if the vendor has one."""
        return None

    @abstractmethod
    def give(
        self,
        replica: Replica,
        host: H,
        cards: Sequence[int],
        policy: Policy,
        in_container: Sequence[int] | None = None,
    ) -> Replica:
        """Return the replica with its cards. `in_container` is all that its container has."""

    @abstractmethod
    def docker_options(self, host: H, cards: Sequence[int]) -> list[str]:
        """Return the options of `docker run` that give a container these cards."""
