"""Has nodes pull a run's image while its data is staged.

A node pulls only for a pod. So each gets one like the storage pod, which takes no accelerator and
ends at once. This only saves time: a pod that is refused is done without.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from trainops.config.job import Job
from trainops.images.recipe import accelerator
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import manifests, storage_pod
from trainops.runners.kubernetes.checks import Checked
from trainops.runners.kubernetes.manifests import PULL_LABEL, Object

PATIENCE_SECONDS = 3
"""A shorter data stage gives the nodes no head start that is worth their pods."""
MOST_PODS = 8
"""Where the nodes are not known, since there may be far fewer of them than replicas."""


class EarlyPull:
    def __init__(self, kubectl: Kubectl, job: Job, image: str, checked: Checked) -> None:
        self.kubectl, self.image, self.checked = kubectl, image, checked
        self.nodes: set[str] = set()
        """Those that were given one of these pods, once they have been deleted."""
        self._label = {PULL_LABEL: secrets.token_hex(4)}
        self._pods: list[str] = []
        replicas = sum(job.replicas.values())
        if checked.is_tight or (checked.nodes is None and accelerator(job) != "cpu"):
            self._count = 0  # No room to spare, or no telling which nodes have the cards.
        else:  # The storage pod is one of them.
            self._count = min(replicas, MOST_PODS if checked.nodes is None else len(checked.nodes))
            self._count -= 1

    @property
    def placement(self) -> Object:
        """A patch that sends each pod to another node, and to one with room for a replica."""
        selector = {"matchLabels": self._label}
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}
        apart = {"weight": 100, "podAffinityTerm": term}
        patch = manifests.preferring(self.checked.nodes or [])
        if self._count > 0:
            affinity = {"podAntiAffinity": {manifests.PREFERRED: [apart]}}
            own = {"metadata": {"labels": self._label}, "spec": {"affinity": affinity}}
            patch = manifests.merge(patch, own)
        return patch

    @contextmanager
    def meanwhile(self, is_new: bool) -> Iterator[None]:
        """Pull during the block: at once if the dependencies are new, or else if it takes long."""
        timer = threading.Timer(0 if is_new else PATIENCE_SECONDS, self._create)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            self._delete()

    def _create(self) -> None:
        cluster, size = self.kubectl.cluster, self.checked.storage_size
        for _ in range(self._count):
            pod = storage_pod.small_pod(cluster, self.image, ["python", "-V"], size, self.placement)
            pod["metadata"]["name"] = name = f"trainops-pull-{secrets.token_hex(4)}"
            self._pods.append(name)
            if self.kubectl.create(pod).refusal:
                return

    def _delete(self) -> None:
        """Give their share of a quota to the replicas. A pull that has begun goes on."""
        for name in self._pods:
            if node := self.kubectl.delete_pod(name).get("spec", {}).get("nodeName"):
                self.nodes.add(node)
