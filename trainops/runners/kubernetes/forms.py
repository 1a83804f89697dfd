"""The choice between a TFJob and Indexed Jobs."""

import re
from collections.abc import Callable

from trainops.errors import Finding
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import queue_checks, refusals
from trainops.runners.kubernetes.manifests import Form, has_operator
from trainops.runners.kubernetes.tfjob.dialect import try_tfjob
from trainops.runners.kubernetes.trial import DIGEST, Trial

USE_JOBS = "Set trainops_manifests: jobs. They train the same, and need no operator."


def choose_form(
    kubectl: Kubectl, trial: Trial, obstacles: Callable[[Form], list[Finding]]
) -> tuple[Form, list[Finding]]:
    """Return the form, and why. `obstacles` returns what a form lacks in rights and version."""
    environment = kubectl.cluster.environment
    chosen, where = environment.settings.trainops_manifests, environment.where("trainops_manifests")

    def is_possible(form: Form) -> bool:
        return all(finding.severity != "error" for finding in obstacles(form))

    def jobs(why: str) -> tuple[Form, list[Finding]]:
        problem = f"the run uses Jobs and not a TFJob, because {why}"
        return "jobs", [Finding(where, problem, USE_JOBS, "warning")]

    if chosen == "jobs":
        return "jobs", []
    if not has_operator(kubectl):
        absent = Finding(where, "TFJob is not installed in this cluster", USE_JOBS)
        return ("jobs", []) if chosen == "auto" else ("tfjob", [absent])
    if chosen == "auto" and not is_possible("tfjob"):
        return jobs("you lack rights to tfjobs")

    (tfjob,) = trial.objects("tfjob", "TFJob")
    reply = try_tfjob(kubectl, queue_checks.unsuspended(tfjob))
    if reply.refusal:
        why = f"the cluster refuses our TFJob: {_cause(reply.refusal)}"
        if chosen == "auto":
            return jobs(why)
        is_certain = refusals.is_lasting(reply.refusal, may_wait=True) and DIGEST not in why
        return "tfjob", [Finding(where, why, USE_JOBS, "error" if is_certain else "warning")]

    drawback = queue_checks.tfjob_drawback(kubectl, reply.made)
    if drawback and chosen == "auto" and is_possible("jobs"):
        return jobs(drawback)
    return "tfjob", [Finding(where, drawback, USE_JOBS, "warning")] if drawback else []


def _cause(refusal: str) -> str:
    if 'unknown field "spec.runPolicy' in refusal:
        lacks = re.findall(r'unknown field "(spec.runPolicy[^"]*)"', refusal)[0]
        return f"its definition has no {lacks}, so it is Arena's, or Kubeflow's before 1.7"
    return refusals.cause(refusal)
