"""The pods through which one command reaches shared storage."""

import time
from collections.abc import Callable
from typing import TypeVar

from trainops.errors import ConnectionLost
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes.diagnosis import is_ready
from trainops.runners.kubernetes.manifests import RUN_LABEL
from trainops.runners.kubernetes.storage_pod import PodRefused, StoragePod
from trainops.runs.record import Record

TRIES = 20

T = TypeVar("T")


class Readers:
    def __init__(self, kubectl: Kubectl) -> None:
        self.kubectl = kubectl
        self.by_image: dict[str, StoragePod] = {}
        self._replica: ReplicaAgent | None = None

    def storage_pod(self, record: Record) -> StoragePod:
        """Return a pod of the run's own image."""
        if (image := str(record.image)) not in self.by_image:
            self.by_image[image] = StoragePod(self.kubectl, image)
        return self.by_image[image]

    def any_for(self, record: Record) -> StoragePod:
        """Return any pod that is open, so that a listing takes the room of only one."""
        opened = (pod for pod in self._all() if pod.is_open or (pod is self._replica and pod.pod))
        return next(opened, None) or self.storage_pod(record)

    def read(self, record: Record, work: Callable[[], T]) -> T:
        """Do `work`, which uses `any_for`. With no room for a storage pod, a replica stands in.

        A storage pod that is lost, as to a drain of its node, is replaced once.
        """
        is_replaced = False
        for _ in range(TRIES):
            is_replica = self.any_for(record) is self._replica
            try:
                return work()
            except ConnectionLost:
                if is_replaced and not is_replica:
                    raise
                is_replaced |= not is_replica
                time.sleep(1)  # It has ended. In a moment, the quota gives back its room.
            except PodRefused:
                self._replica = ReplicaAgent.find(self.kubectl, record.id)
                if self._replica is None:
                    raise
        return work()

    def close(self) -> bool:
        """Return whether a storage pod was open. The next request opens another."""
        had_pods = any(pod.pod for pod in self.by_image.values())
        for pod in self._all():
            pod.close()
        return had_pods

    def _all(self) -> list[StoragePod]:
        return [*self.by_image.values(), *filter(None, [self._replica])]


class ReplicaAgent(StoragePod):
    """Runs the agent in a pod that is there already. It may write only to that pod's own run."""

    def __init__(self, kubectl: Kubectl, name: str) -> None:
        super().__init__(kubectl, image="")
        self.pod = name

    @classmethod
    def find(cls, kubectl: Kubectl, run_id: str) -> "ReplicaAgent | None":
        """Take a replica of this run, or else of any that has the same storage."""
        claim = {"claimName": kubectl.cluster.settings.trainops_storage_claim}
        found = {
            pod["metadata"]["labels"][RUN_LABEL]: pod["metadata"]["name"]
            for pod in kubectl.items("pods", f"--selector={RUN_LABEL}")
            if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]
            if any(each.get("persistentVolumeClaim") == claim for each in pod["spec"]["volumes"])
        }
        name = found.get(run_id) or next(iter(found.values()), None)
        return cls(kubectl, name) if name else None

    def close(self) -> None:
        self.pod = None  # It is not ours to delete.
        super().close()

    def _create(self) -> None:
        raise self._lost()
