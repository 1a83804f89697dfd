"""This replica's task in TF_CONFIG, with roles changed to those that EasyRec needs."""

import json
import os
from typing import Dict, List, NamedTuple


class ClusterTask(NamedTuple):
    cluster: Dict[str, List[str]]
    role: str
    number: int

    @property
    def leads(self) -> bool:
        return self.role in ("chief", "master")

    def with_a_chief(self) -> "ClusterTask":
        """Make the first worker the chief if there is none, since an Estimator needs one."""
        if "worker" not in self.cluster or {"chief", "master"} & set(self.cluster):
            return self
        first, *others = self.cluster["worker"]
        roles = dict(self.cluster, chief=[first], worker=others)
        cluster = {role: addresses for role, addresses in roles.items() if addresses}
        if self.role != "worker":
            return self._replace(cluster=cluster)
        if self.number == 0:
            return ClusterTask(cluster, "chief", 0)
        return ClusterTask(cluster, "worker", self.number - 1)

    def with_a_master(self) -> "ClusterTask":
        """Turn the chief into a master, which also evaluates. Early stopping needs that."""
        cluster = {
            "master" if role == "chief" else role: addresses
            for role, addresses in self.cluster.items()
        }
        return ClusterTask(cluster, "master" if self.role == "chief" else self.role, self.number)

    def announce(self) -> None:
        """Write this task to TF_CONFIG."""
        if self.cluster:
            task = {"type": self.role, "index": self.number}
            os.environ["TF_CONFIG"] = json.dumps({"cluster": self.cluster, "task": task})


def current_task() -> ClusterTask:
    config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    task = config.get("task", {"type": "chief", "index": 0})
    return ClusterTask(config.get("cluster", {}), task["type"], task["index"])
