"""What npu.yml and gpu.yml share: reading a role's variables, and the gates on disruptive work."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, Protocol, TypeVar

import yaml

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.schema import Section, validate
from trainops.errors import Finding, StageError, listing
from trainops.provision.plugin import Action, changed, fact

IN_USE = "cannot be changed while its cards are in use"
LEAVE_OUT = "To go on without this host, leave it out with --limit."

S = TypeVar("S", bound=Section)


def role_settings(section: type[S], role: str, cluster: Cluster, host: str) -> S:
    """A host's variables, over the role's defaults."""
    names = section.model_fields
    document = cluster.environment.inventory.resolve(host, names)
    document.data = {k: v for k, v in _defaults(role).items() if k in names} | document.data
    return validate(section, document)


def unallowed_upgrade(host: str, listed_in: str, steps: Iterable[object], switch: str) -> Finding:
    problem = f"{listed_in} would {listing(map(str, steps))}"
    return Finding(host, problem, f"To allow that, one host at a time, set {switch}: true.")


def unallowed_reboot(host: str, parts: Sequence[str], switch: str) -> StageError:
    remedy = f"Reboot it and run this again, or set {switch}: true."
    return StageError.at(host, f"needs a reboot for its new {listing(parts)}", remedy)


def in_use(host: str, busy_cards: str) -> Finding:
    return Finding(host, f"{IN_USE}: {busy_cards}", f"Wait for those, or stop them. {LEAVE_OUT}")


class CardState(Protocol):
    @property
    def health_findings(self) -> list[Finding]: ...


class CardPlan(Protocol):
    @property
    def state(self) -> CardState: ...

    @property
    def warnings(self) -> list[Finding]: ...

    def refuse_unallowed_reboot(self) -> None: ...

    def for_roles(self) -> dict[str, Any]: ...


class CardAction(Action):
    """The base of plugins that read a host with cards, change it, and read it again."""

    fact_name: ClassVar[str]

    @cached_property
    def host(self) -> str:
        return str(self.host_facts["host"])

    def current_plan(self) -> CardPlan:
        """Read the host. Raise if the inventory does not allow what it needs."""
        raise NotImplementedError

    def done(self, changes: list[str]) -> dict[str, Any]:
        """Report the changes, and bring the plan's fact up to date."""
        if self.is_check_mode:
            return changed(changes)
        return changed(changes) | fact(self.fact_name, self.current_plan().for_roles())


@cache
def _defaults(role: str) -> dict[str, Any]:
    return dict(yaml.safe_load((paths.SOURCE / f"roles/{role}/defaults/main.yml").read_text()))
