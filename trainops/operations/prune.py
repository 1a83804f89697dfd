"""`invoke prune`: what ended runs have left in the cluster. Records and outputs stay."""

from datetime import timedelta

from trainops.config.environment import Environment
from trainops.runs.record import now


def prune(environment: Environment, older_than: float, dry_run: bool) -> list[str]:
    """The ids of the runs whose objects were removed."""
    if environment.settings.trainops_runner != "kubernetes":
        return []
    from trainops.runners.kubernetes.runner import KubernetesRunner

    with KubernetesRunner(environment) as runner:
        with_objects = runner.store.loaded(sorted(runner.runs_with_objects()))
        # Observing settles a run that ended while nobody watched, before its pods are gone.
        records = [runner.observe(record) for record in with_objects]
        limit = now() - timedelta(seconds=older_than)
        old = [record for record in records if record.ended and record.ended <= limit]
        if not dry_run:
            for record in old:
                runner.remove(record)
            runner.remove_closed_windows()
    return [record.id for record in old]
