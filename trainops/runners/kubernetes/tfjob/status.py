"""What the API server says of a TFJob that the user wrote: its pods and their problems."""

from collections.abc import Iterator

from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import Object

QUEUED_SECONDS = 10


def pods_of(kubectl: Kubectl, tfjob: Object) -> list[Object]:
    """Return the TFJob's pods, without those of an earlier TFJob of the same name."""
    metadata = tfjob["metadata"]
    pods = kubectl.items("pods", f"--selector=training.kubeflow.org/job-name={metadata['name']}")
    return [
        pod
        for pod in pods
        if metadata["uid"] in (owner["uid"] for owner in pod["metadata"].get("ownerReferences", []))
    ]


def why_failed(tfjob: Object, failure: PodProblem | None) -> PodProblem:
    """Explain a failed TFJob. A pod's own failure comes first: it has the exit code or the OOM."""
    conditions = tfjob["status"]["conditions"]
    said = next(c.get("message", "") for c in conditions if c["type"] == "Failed")
    if failure and "deadline" not in said.lower():
        return failure
    return PodProblem(
        "operator_failed", tfjob["metadata"]["name"], f"the operator says: {said}", True
    )


def failures_of(pods: list[Object]) -> Iterator[PodProblem]:
    for pod in pods:
        # Under OnFailure a container is restarted in place, and only its last state tells why.
        statuses = [
            status | {"state": status.get("lastState", {})}
            if "waiting" in status["state"]
            else status
            for status in pod["status"].get("containerStatuses", [])
        ]
        status = pod["status"] | {"containerStatuses": statuses}
        for problem in diagnosis.ended([pod | {"status": status}]):
            # A pod that the operator is cleaning away is killed, and is not the cause.
            if problem.code != "replica_failed" or not pod["metadata"].get("deletionTimestamp"):
                yield problem


def waiting_problems(
    kubectl: Kubectl, tfjob: Object, pods: list[Object], age: float
) -> list[PodProblem]:
    specs = tfjob["spec"]["tfReplicaSpecs"].values()
    is_short = len(pods) < sum(spec.get("replicas", 1) for spec in specs)
    pending = [pod for pod in pods if pod["status"]["phase"] == "Pending"]
    subjects = {item["metadata"]["uid"] for item in (*pending, *([tfjob] if is_short else []))}
    warnings = kubectl.items("events", "--field-selector=type=Warning") if subjects else []
    events = [event for event in warnings if event["involvedObject"].get("uid") in subjects]
    found = list(diagnosis.stuck(pods, events, kubectl.cluster.may_wait_for_room))
    if not (found or pods) and age > QUEUED_SECONDS:
        return [
            PodProblem("queued", tfjob["metadata"]["name"], "no pod has been made for it", False)
        ]
    return found
