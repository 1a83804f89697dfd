"""Whether a cluster can take a job: rights, storage, admission and room for all its replicas."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.versions import OLDEST_FOR_JOBS, numbers
from trainops.errors import Finding, listing
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes.admission import check_admission
from trainops.runners.kubernetes.forms import choose_form
from trainops.runners.kubernetes.manifests import Form, Object
from trainops.runners.kubernetes.queue_checks import check_queue
from trainops.runners.kubernetes.room import check_room
from trainops.runners.kubernetes.storage_size import Size
from trainops.runners.kubernetes.trial import Trial
from trainops.target import Target

NEEDED = {
    ("", "pods"): ("get", "list", "create", "patch", "delete"),
    ("", "pods/exec"): ("create",),
    ("", "persistentvolumeclaims"): ("get",),
    ("", "events"): ("list",),
    ("", "configmaps"): ("get", "list", "create", "update", "patch", "delete"),
}
NEEDED_FOR_SECRETS = {("", "secrets"): ("create", "patch")}
NEEDED_BY_FORM = {
    "jobs": {
        ("batch", "jobs"): ("list", "create", "patch", "delete"),
        ("", "services"): ("list", "create", "patch", "delete"),
    },
    "tfjob": {("kubeflow.org", "tfjobs"): ("list", "create", "patch", "delete")},
}


@dataclass(frozen=True)
class Checked:
    """The findings of all the checks, and how the run must be made to suit the cluster."""

    findings: list[Finding]
    form: Form
    cluster: Cluster
    """With the settings that the replicas need."""
    storage_size: Size
    nodes: list[str] | None
    """Those with room for a replica, if that is known."""

    @property
    def is_tight(self) -> bool:
        """Whether the namespace's rules may leave no room for a storage pod of the usual size."""
        is_shrunk = self.storage_size.resources() != Size().resources()
        return is_shrunk or any("quota" in finding.problem for finding in self.findings)


def check_all(
    kubectl: Kubectl, target: Target, is_followed: bool = True, wait: bool = False
) -> Checked:
    namespace = kubectl.cluster.settings.trainops_namespace
    with ThreadPoolExecutor() as pool:
        storage = pool.submit(list[Finding], check_storage(kubectl))
        room = pool.submit(check_room, kubectl, target.job, wait)
        server, rights = pool.submit(server_version, kubectl), pool.submit(read_rights, kubectl)
        trial = Trial(target)
        admitting = pool.submit(check_admission, kubectl, trial, is_followed, wait)

        def obstacles(form: Form) -> list[Finding]:
            lacking = check_rights(rights.result(), namespace, form, bool(target.job.spec.secrets))
            return [*lacking, *check_version(server.result(), form)]

        form, of_form = choose_form(kubectl, trial, obstacles)
        findings = [*obstacles(form), *of_form, *check_queue(kubectl, trial, form)]
        admission = admitting.result()
        findings += [*storage.result(), *room.result().findings, *admission.findings]
    return Checked(findings, form, admission.cluster, admission.storage_size, room.result().nodes)


def server_version(kubectl: Kubectl) -> str:
    """Such as v1.26.3-aliyun.1, or nothing if the server does not say."""
    said = str(kubectl.request("GET", "/version").body.get("gitVersion"))
    return said if re.match(r"v\d+\.\d+\.", said) else ""


def check_version(version: str, form: str) -> Iterator[Finding]:
    if version and form == "jobs" and numbers(version) < numbers(OLDEST_FOR_JOBS):
        is_overridden = any((top / "manifests/jobs.yml.j2").exists() for top in paths.layers()[:-1])
        yield Finding(
            "the cluster",
            f"runs Kubernetes {version}, and our Jobs need {OLDEST_FOR_JOBS} or later",
            "Have it upgraded, or use the training operator, with trainops_manifests: tfjob.",
            # A workspace's own template may leave out what is too new.
            "warning" if is_overridden else "error",
        )


def read_rights(kubectl: Kubectl) -> Object:
    namespace = kubectl.cluster.settings.trainops_namespace
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    return dict(kubectl.checked("create", kubectl.request("POST", path, review))["status"])


def check_rights(
    status: Object, namespace: str, form: str, has_secrets: bool = False
) -> Iterator[Finding]:
    def is_allowed(group: str, resource: str, verb: str) -> bool:
        wanted = {"apiGroups": group, "resources": resource, "verbs": verb}
        return any(
            all({"*", word} & set(rule.get(key, ())) for key, word in wanted.items())
            for rule in status["resourceRules"] or ()
            if not rule.get("resourceNames")
        )

    needed = NEEDED | NEEDED_BY_FORM[form] | (NEEDED_FOR_SECRETS if has_secrets else {})
    for (group, resource), verbs in needed.items():
        if denied := [verb for verb in verbs if not is_allowed(group, resource, verb)]:
            yield Finding(
                f"namespace {namespace}",
                f"you may not {listing(denied, 'or')} {resource}",
                "Ask the cluster's administrator for the Role in docs/rbac.yml.",
                # Some authorizers grant rights that they cannot list.
                "warning" if status.get("incomplete") else "error",
            )


def check_storage(kubectl: Kubectl) -> Iterator[Finding]:
    environment = kubectl.cluster.environment
    name = environment.settings.trainops_storage_claim
    where = environment.where("trainops_storage_claim")
    claim = kubectl.get("persistentvolumeclaim", name)
    if claim is None:
        remedy = "Name a claim in trainops_storage_claim, or set trainops_storage_class."
        yield Finding(where, f"there is no storage claim {name}", remedy)
    elif "ReadWriteMany" not in claim["spec"]["accessModes"]:
        remedy = "A run's pods share it across nodes, so use NAS or NFS."
        yield Finding(where, f"the claim {name} is not ReadWriteMany", remedy)
