"""Accelerators: each kind of card, behind the one interface of api.py."""

from dataclasses import replace
from typing import Any

from trainops.accelerators.api import Accelerator, Host, Policy
from trainops.accelerators.ascend import Ascend
from trainops.accelerators.nvidia import Nvidia
from trainops.config.job import Job
from trainops.errors import InputError
from trainops.plan import Plan

ASCEND, NVIDIA = Ascend(), Nvidia()
ACCELERATORS: dict[str, Accelerator[Any]] = {each.resource: each for each in (ASCEND, NVIDIA)}


def accelerator_of(host: Host) -> Accelerator[Any]:
    return ACCELERATORS[host.resource]


def reserved_for(job: Job, policy: Policy) -> Accelerator[Any] | None:
    """Return the kind of card that the job must be given, if there is one."""
    kinds = (kind for kind in ACCELERATORS.values() if kind.is_reserved(policy))
    asked = [kind for kind in kinds if any(kind.needs(job).values())]
    if len(asked) > 1:
        remedy = "A run holds one kind of card. Leave the other out."
        raise InputError.at(job.where("resources"), "asks for both NPUs and GPUs", remedy)
    return asked[0] if asked else None


def with_cards_hidden(plan: Plan, policy: Policy) -> Plan:
    """Hide the cards from all of the plan's processes. `Accelerator.give` shows each its own."""
    kinds = (kind for kind in ACCELERATORS.values() if kind.is_hidden(policy))
    return replace(plan, env={kind.visible_variable: "" for kind in kinds} | plan.env)


def container_variables(job: Job, role: str, policy: Policy) -> dict[str, str]:
    """Return what keeps an image from bringing all of a node's cards to a role that has none."""
    kinds = (kind for kind in ACCELERATORS.values() if kind.is_hidden(policy))
    return dict(kind.no_cards_in_container for kind in kinds if not kind.asked(job, role))
