"""A job's objects for dry runs on the server, made before there is a run or an image."""

import secrets

from trainops.config.cluster import Cluster
from trainops.runners.kubernetes.manifests import Form, Object, Workload
from trainops.target import Target

DIGEST = "0" * 64


class Trial:
    def __init__(self, target: Target) -> None:
        self.job, self.cluster = target.job, Cluster(target.environment)
        self.image = f"{self.cluster.settings.trainops_registry}/trainops@sha256:{DIGEST}"
        self._name = f"trainops-check-{secrets.token_hex(4)}"
        self._plan = target.plan(
            Workload(self.cluster, self._name, 1, "jobs").layout(self.job.replicas)
        )

    def objects(self, form: Form, kind: str, cluster: Cluster | None = None) -> list[Object]:
        """Return those of one kind. `cluster` may have other settings than the target's."""
        workload = Workload(cluster or self.cluster, self._name, 1, form)
        objects = workload.objects(self._plan, self.job, self.image)
        return [item for item in objects if item["kind"] == kind]
