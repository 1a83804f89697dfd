"""A stand-in for Kubeflow's training operator, written from a reading of v1.9's behaviour.

With `is_arenas`, it labels pods and cleans up as Arena's fork does. It knows nothing of gang
scheduling, deadlines or backoff limits.
"""

import copy
import json
import subprocess
import threading
from datetime import UTC, datetime

LABEL = "training.kubeflow.org/"
ARENA_LABEL = "tf-"
PORT = 2222


class StandInController:
    """Looks after one namespace's TFJobs for as long as its `with` block lasts."""

    def __init__(self, kubectl, env=None, is_arenas=False):
        """`kubectl` is the program with its options, the namespace among them."""
        self._kubectl, self._env = list(map(str, kubectl)), env
        self._is_arenas = is_arenas
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._work)
        self._error = None

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_over.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _work(self):
        while not self._is_over.wait(0.5):
            try:
                self._reconcile_all()
                self._error = None
            except Exception as error:  # As a controller does, it tries again.
                print(f"stand-in controller: {error!r} {getattr(error, 'stderr', '')}")
                self._error = error

    def _reconcile_all(self):
        items = json.loads(self._run("get", "tfjobs,pods", "--output=json"))["items"]
        for tfjob in (item for item in items if item["kind"] == "TFJob"):
            is_suspended = tfjob["spec"].get("runPolicy", {}).get("suspend")
            if not (is_suspended or tfjob["metadata"].get("deletionTimestamp")):
                owned = (item for item in items if _belongs(item, tfjob))
                self._reconcile(tfjob, {pod["metadata"]["name"]: pod for pod in owned})

    def _reconcile(self, tfjob, pods):
        if {"Succeeded", "Failed"} & {condition["type"] for condition in _conditions(tfjob)}:
            return self._clean(tfjob, pods)
        phases, new = {}, []
        for role, index in slots(tfjob):
            pod = pods.get(name_of(tfjob, role, index))
            if pod is None:
                slot = (tfjob, role, index, ARENA_LABEL if self._is_arenas else LABEL)
                new += [service_for(*slot), pod_for(*slot)]
            elif _is_restarted(tfjob["spec"]["tfReplicaSpecs"][role], pod):
                self._delete("pods", [pod["metadata"]["name"]])
                phases[role, index] = "Restarting"
            else:
                phases[role, index] = pod["status"]["phase"]
        if new:
            items = json.dumps({"apiVersion": "v1", "kind": "List", "items": new})
            self._run("apply", "--server-side", "--filename=-", stdin=items)
        return self._mark(tfjob, condition_for(tfjob, phases))

    def _mark(self, tfjob, kind):
        name, conditions = tfjob["metadata"]["name"], _conditions(tfjob)
        if conditions and conditions[-1]["type"] == kind:
            return
        condition = {
            "type": kind,
            "status": "True",
            "reason": f"TFJob{kind}",
            "message": f"TFJob {name}: {kind}",
            "lastTransitionTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        }
        past = [c | {"status": str(c["type"] == "Created")} for c in conditions]
        status = {"conditions": [*(c for c in past if c["type"] != kind), condition]}
        patch = json.dumps({"status": status | {"replicaStatuses": {}}})
        self._run("patch", "tfjob", name, "--subresource=status", "--type=merge", "-p", patch)

    def _clean(self, tfjob, pods):
        policy = tfjob["spec"].get("runPolicy", {}).get("cleanPodPolicy", "None")
        if self._is_arenas:
            policy = tfjob["spec"].get("cleanPodPolicy", "Running")
        phases = {
            "None": (),
            "Running": ("Pending", "Running"),
            "All": ("Pending", "Running", "Succeeded", "Failed"),
        }[policy]
        names = [
            name
            for name, pod in pods.items()
            if pod["status"]["phase"] in phases and not pod["metadata"].get("deletionTimestamp")
        ]
        if names:
            self._delete("pods,services", names)

    def _delete(self, kinds, names):
        self._run("delete", kinds, *names, "--wait=false", "--ignore-not-found")

    def _run(self, *words, stdin=""):
        options = {"env": self._env, "capture_output": True, "text": True, "timeout": 60}
        return subprocess.run([*self._kubectl, *words], input=stdin, check=True, **options).stdout


def slots(tfjob):
    specs = tfjob["spec"]["tfReplicaSpecs"]
    return [(role, index) for role in specs for index in range(specs[role].get("replicas", 1))]


def name_of(tfjob, role, index):
    return f"{tfjob['metadata']['name']}-{role.lower()}-{index}"


def master_of(tfjob):
    roles = tfjob["spec"]["tfReplicaSpecs"]
    return next((role for role in ("Chief", "Master") if role in roles), "Worker"), 0


def condition_for(tfjob, phases):
    deciding = [master_of(tfjob)]
    if deciding[0][0] == "Worker" and tfjob["spec"].get("successPolicy") == "AllWorkers":
        deciding = [slot for slot in slots(tfjob) if slot[0] == "Worker"]
    if "Failed" in phases.values():
        return "Failed"
    if all(phases.get(slot) == "Succeeded" for slot in deciding):
        return "Succeeded"
    if "Restarting" in phases.values():
        return "Restarting"
    return "Running" if "Running" in map(phases.get, deciding) else "Created"


def tf_config(tfjob, role, index):
    """Unlike ours, it lists the evaluator."""
    cluster, namespace = {}, tfjob["metadata"]["namespace"]
    for slot in slots(tfjob):
        address = f"{name_of(tfjob, *slot)}.{namespace}.svc:{PORT}"
        cluster.setdefault(slot[0].lower(), []).append(address)
    task = {"type": role.lower(), "index": index}
    return json.dumps({"cluster": cluster, "task": task, "environment": "cloud"})


def pod_for(tfjob, role, index, prefix):
    spec = tfjob["spec"]["tfReplicaSpecs"][role]
    pod = copy.deepcopy(spec["template"])
    own, ours = pod.get("metadata", {}), _metadata(tfjob, role, index, prefix)
    master = {f"{prefix}job-role": "master"} if (role, index) == master_of(tfjob) else {}
    pod["metadata"] = own | ours | {"labels": own.get("labels", {}) | ours["labels"] | master}
    policy = spec.get("restartPolicy", "Never")
    pod["spec"]["restartPolicy"] = "Never" if policy == "ExitCode" else policy
    if len(slots(tfjob)) > 1:
        variable = {"name": "TF_CONFIG", "value": tf_config(tfjob, role, index)}
        _tensorflow(pod["spec"]["containers"]).setdefault("env", []).append(variable)
    return {"apiVersion": "v1", "kind": "Pod", **pod}


def service_for(tfjob, role, index, prefix):
    metadata = _metadata(tfjob, role, index, prefix)
    ports = [{"name": "tfjob-port", "port": PORT}]
    spec = {"clusterIP": "None", "selector": metadata["labels"], "ports": ports}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def _metadata(tfjob, role, index, prefix):
    name, uid = tfjob["metadata"]["name"], tfjob["metadata"]["uid"]
    labels = {"job-name": name, "replica-type": role.lower(), "replica-index": str(index)}
    owner = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "name": name, "uid": uid}
    return {
        "name": name_of(tfjob, role, index),
        "labels": {prefix + key: value for key, value in labels.items()},
        "ownerReferences": [owner | {"controller": True}],
    }


def _belongs(item, tfjob):
    owners = item["metadata"].get("ownerReferences", [])
    return any(owner["uid"] == tfjob["metadata"]["uid"] for owner in owners)


def _conditions(tfjob):
    return tfjob.get("status", {}).get("conditions") or []


def _is_restarted(spec, pod):
    if spec.get("restartPolicy") != "ExitCode" or pod["status"]["phase"] != "Failed":
        return False
    state = _tensorflow(pod["status"].get("containerStatuses", [])).get("state", {})
    return state.get("terminated", {}).get("exitCode", 0) >= 128


def _tensorflow(containers):
    return next((container for container in containers if container["name"] == "tensorflow"), {})
