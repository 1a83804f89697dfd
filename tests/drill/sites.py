"""What differs between the drill on Kubernetes and the drill over SSH."""

import json
import shutil

from tests.drill.faults import ON_KUBERNETES, OVER_SSH
from tests.lab.runs import active_pods
from trainops.lab import layout

OF_HOSTS = ("lost", "replica_lost", "evicted", "start_timeout", "no_healthy_host")


class Kubernetes:
    runner = "kubernetes"
    kinds, env, root, nas_there = ON_KUBERNETES, "lab", layout.NAS, "/trainops"
    trains_through_faults = False

    def __init__(self, lab):
        self.lab = lab

    def records(self):
        listed = self.lab.kubectl("get", "configmaps", "-ntrainops", "-ltrainops/record", "-ojson")
        return [json.loads(item["data"]["run.json"]) for item in json.loads(listed)["items"]]

    def active_pods(self):
        return active_pods(self.lab)

    def could_go_on(self, run, retries, suffered):
        """Whether a run that has failed should not have."""
        return run.get("reason_code") == "no_room" or "quota" in str(run.get("reason"))

    def has_drain_cost_a_retry(self, log):
        return "was evicted" in log  # Nothing but a drain evicts a pod here.


class Ssh:
    """A run has node1 and node2, and node3 is its spare. They share a work folder on the NAS."""

    runner = "ssh"
    kinds, root, nas_there = OVER_SSH, layout.NAS / "drill-ssh/lab", "/srv/nas"
    trains_through_faults = True
    """So that a replica on a host that is given up still has something to write."""

    def __init__(self, lab):
        self.lab = lab
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.parent.mkdir(exist_ok=True), self.root.parent.chmod(0o777)
        self.env = lab.variant(trainops_runner="hosts", trainops_work_dir="/srv/nas/drill-ssh")

    def records(self):
        return [json.loads(path.read_text()) for path in self.root.glob("runs/*/run.json")]

    def active_pods(self):
        return []

    def could_go_on(self, run, retries, suffered):
        """Only the loss of its first host, or a full disk, may end it with a retry left."""
        first = run["hosts"][0]
        is_excused = any(
            fault.kind == "shared storage full"
            or (fault.kind == "a node powered off" and fault.node == first)
            for fault in suffered
        )
        return run["reason_code"] in OF_HOSTS and run["attempts"] <= retries and not is_excused

    def has_drain_cost_a_retry(self, log):
        return False  # A drain stops the run, and resumes it.


SITES = {site.runner: site for site in (Kubernetes, Ssh)}
