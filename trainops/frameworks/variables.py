"""The variables that a job's own keys add to its plan: `env`, `secrets` and `hf://` inputs."""

from dataclasses import replace

from trainops.config.job import Job
from trainops.config.variables import SEARCH_PATHS
from trainops.plan import Layout, Plan
from trainops_staging.hub_cache import HUB_CACHE


def with_variables(plan: Plan, job: Job, layout: Layout) -> Plan:
    """The job's `env` replaces what its framework only defaults. It cannot name the rest."""
    given = job.variables(layout)
    own = {name: value for name, value in given.items() if name not in SEARCH_PATHS}
    hub = {}
    if job.hub_inputs:
        # `from_pretrained("OWNER/NAME")` then finds the staged files, and never asks the hub.
        hub = {"HF_HUB_CACHE": f"{layout.data_dir}/{HUB_CACHE}", "HF_HUB_OFFLINE": "1"}
    replicas = [
        replace(replica, env={k: v for k, v in replica.env.items() if k not in own})
        for replica in plan.replicas
    ]
    return replace(
        plan,
        replicas=replicas,
        env=plan.env | hub | own,
        search_paths={name: given[name] for name in SEARCH_PATHS if given.get(name)},
        secrets=job.spec.secrets or [],
    )
