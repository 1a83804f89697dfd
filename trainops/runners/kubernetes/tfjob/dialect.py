"""The two definitions of TFJob, which are both called kubeflow.org/v1."""

from dataclasses import dataclass

from trainops.config.document import Keys
from trainops.remote.kubectl import Kubectl, Reply
from trainops.runners.kubernetes.manifests import Object
from trainops.runners.kubernetes.tfjob.file import API_VERSION, TFJobFile


@dataclass(frozen=True)
class Dialect:
    policy: Keys
    """The mapping that holds cleanPodPolicy, backoffLimit and the deadlines."""
    default_cleaning: str

    @property
    def clean_policy(self) -> Keys:
        return (*self.policy, "cleanPodPolicy")


KUBEFLOW = Dialect(("spec", "runPolicy"), "None")
ARENA = Dialect(("spec",), "Running")


def written_in(file: TFJobFile) -> Dialect:
    """The dialect to assume where the cluster cannot be asked."""
    is_arenas = file.at(ARENA.clean_policy) is not None and file.at(KUBEFLOW.policy) is None
    return ARENA if is_arenas else KUBEFLOW


def served_by(kubectl: Kubectl) -> Dialect:
    """Ask with a dry run, since reading the definition needs rights beyond the namespace."""
    template = {"spec": {"containers": [{"name": "tensorflow", "image": "none"}]}}
    roles = {"Worker": {"template": template}}
    spec = {"runPolicy": {"cleanPodPolicy": "None"}, "tfReplicaSpecs": roles}
    metadata = {"generateName": "trainops-check-"}
    tfjob = {"apiVersion": API_VERSION, "kind": "TFJob", "metadata": metadata, "spec": spec}
    return (
        ARENA if 'unknown field "spec.runPolicy' in try_tfjob(kubectl, tfjob).refusal else KUBEFLOW
    )


def try_tfjob(kubectl: Kubectl, tfjob: Object) -> Reply:
    """A strict dry run, also before Kubernetes 1.25, which drops unknown fields silently."""
    reply = kubectl.dry_run(tfjob)
    kept = reply.made.get("spec", {}).get("runPolicy", {})
    if reply.made and (dropped := sorted(tfjob["spec"].get("runPolicy", {}).keys() - kept.keys())):
        return Reply({}, f'strict decoding error: unknown field "spec.runPolicy.{dropped[0]}"')
    return reply
