"""What the API server says of a TFJob that the user wrote: its pods and their problems."""

from collections.abc import Iterator

from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis, workloads
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import Object

NAME_LABELS = ("training.kubeflow.org/job-name", "tf-job-name")


def pods_of(kubectl: Kubectl, tfjob: Object, known: list[Object]) -> list[Object]:
    """Return the TFJob's pods, without those of an earlier TFJob of the same name.

    Operators differ in their labels. A pod that is `known` shows which one narrows the search.
    """
    name = tfjob["metadata"]["name"]
    labels = known[0]["metadata"].get("labels", {}) if known else {}
    keys = [key for key in NAME_LABELS if labels.get(key) == name]
    selector = [f"--selector={key}={name}" for key in keys[:1]]
    return workloads.owned_by(tfjob, kubectl.items("pods", *selector))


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
