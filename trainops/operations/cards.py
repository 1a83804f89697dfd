"""Which hosts the tasks on cards ask."""

from typing import Any

from trainops.accelerators.api import Accelerator
from trainops.config.environment import Environment
from trainops.config.pool import Pool
from trainops.errors import InputError


def host_names(kind: Accelerator[Any], environment: Environment, hosts: str | None) -> list[str]:
    """Return the hosts in a comma-separated list, or else those of the accelerator's group."""
    named = list(dict.fromkeys((hosts or "").replace(",", " ").split()))
    if names := named or environment.inventory.groups.get(kind.resource):
        return names
    if not kind.needs_group and (pool := Pool(environment)).is_this_machine:
        return pool.hosts
    raise InputError.at(
        f"--env {environment.name}",
        f"the inventory has no hosts in the group {kind.resource}",
        f"List the {kind.vendor} hosts there, name another --env, or read a file with --from.",
    )
