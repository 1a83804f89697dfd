"""Which hosts a run may be placed on: those that answer, and are not drained."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from trainops.accelerators import ASCEND
from trainops.accelerators.api import Accelerator
from trainops.errors import Finding, InputError
from trainops.remote.liveness import unreachable
from trainops.runners.ssh.draining import drained
from trainops.runners.ssh.runner import SshRunner


@dataclass
class Candidates:
    hosts: list[str] = field(default_factory=list)
    drained: list[str] = field(default_factory=list)
    down: dict[str, Finding] = field(default_factory=dict)
    leads: list[str] = field(default_factory=list)
    """For a resumed run, the hosts that have its folder. One of them must come first."""


def candidates(
    runner: SshRunner, old_hosts: Sequence[str], kind: Accelerator[Any] | None, most: int | None
) -> Candidates:
    """A resumed run keeps its old hosts, and gets others only in place of those that are out."""
    listed = [host for host in runner.pool.hosts if host not in old_hosts]
    if kind and (group := _group(runner, kind)) is not None:
        listed = [host for host in listed if host in group]
    left, most = [*old_hosts, *listed], len(old_hosts) or most or len(listed)
    marked, found = drained(runner, left), Candidates()
    while left and (count := most - len(found.hosts)):  # No host is asked that is not needed.
        batch, left = left[:count], left[count:]
        found.down |= unreachable(runner.environment, batch)
        live = [host for host in batch if host not in found.down]
        for host in with_cards(runner, live, kind) if kind else live:
            (found.drained if host in marked else found.hosts).append(host)
    if old_hosts:
        _start_at_folder(runner, old_hosts[0], found)
    if not (found.hosts or found.drained) and found.down:
        raise InputError(*found.down.values())
    return found


def with_cards(
    runner: SshRunner, hosts: Sequence[str], kind: Accelerator[Any] = ASCEND
) -> list[str]:
    """Return the hosts that have such cards: by the inventory's groups, or else by asking them."""
    if (group := _group(runner, kind)) is not None:
        return [host for host in hosts if host in group]
    found = runner.on_each(hosts, lambda host: host.ssh.attempt("sh", "-c", kind.presence_test))
    return [host for host in hosts if found[host].returncode == 0]


def _group(runner: SshRunner, kind: Accelerator[Any]) -> list[str] | None:
    """Return None if the inventory does not say which hosts have such cards."""
    members = runner.environment.inventory.members(kind.resource)
    return members if members or (kind.needs_group and runner.pool.prepared) else None


def _start_at_folder(runner: SshRunner, lead: str, found: Candidates) -> None:
    if failure := found.down.get(lead):
        remedy = f"The run's checkpoints are there. {failure.remedy}"
        raise InputError.at(lead, failure.problem, remedy)
    found.leads = [lead]
    if lead in found.drained:
        found.hosts = [h for h in found.hosts if len(runner.one_per_filesystem([lead, h])) == 1]
        found.leads += found.hosts
