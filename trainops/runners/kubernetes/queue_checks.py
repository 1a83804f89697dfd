"""Whether Kueue or Volcano would ever admit a run. What may not be read is left out."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress

from trainops.errors import Finding
from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes import refusals, workloads
from trainops.runners.kubernetes.manifests import Form, Object
from trainops.runners.kubernetes.queues import KUEUE, UNMANAGED, VOLCANO, conditions
from trainops.runners.kubernetes.trial import Trial

OTHER_QUEUE = "Correct trainops_queue, or have the cluster's administrator set up that queue."


def check_queue(kubectl: Kubectl, trial: Trial, form: Form) -> Iterator[Finding]:
    settings = kubectl.cluster.settings
    if settings.trainops_scheduler == "volcano":
        yield from _check_volcano(kubectl, trial, form)
    elif settings.trainops_queue:
        yield from _check_kueue(kubectl, trial, form)


def unsuspended(owner: Object) -> Object:
    """Return a copy for a dry run. If Kueue manages it, its webhook suspends it again."""
    owner = copy.deepcopy(owner)
    if workloads.is_suspended(owner):
        workloads.policy(owner)["suspend"] = False
    return owner


def tfjob_drawback(kubectl: Kubectl, tried: Object) -> str | None:
    """Say why a TFJob would not be queued as asked, given the dry run of an `unsuspended` one."""
    settings = kubectl.cluster.settings
    if settings.trainops_scheduler == "volcano":
        if not _operator_makes_gangs(kubectl):
            return (
                "a TFJob is a gang in its Volcano queue only if the operator runs with "
                "--gang-scheduler-name=volcano, which could not be seen"
            )
    elif settings.trainops_queue and not workloads.is_suspended(tried):
        return "Kueue does not manage TFJobs here, so one would stay suspended"
    return None


def _check_kueue(kubectl: Kubectl, trial: Trial, form: Form) -> Iterator[Finding]:
    name = kubectl.cluster.settings.trainops_queue
    where = kubectl.cluster.environment.where("trainops_queue")
    if _is_absent(kubectl, KUEUE):
        remedy = "Install Kueue, or remove trainops_queue. For Volcano, set trainops_scheduler."
        yield Finding(where, "Kueue is not installed, so nothing would admit the run", remedy)
        return
    with suppress(KubectlError):
        queue = kubectl.get(f"localqueues.{KUEUE}", name)
        if queue is None:
            yield Finding(where, f"the namespace has no LocalQueue {name}", OTHER_QUEUE)
        for said in conditions(queue or {}, "Active", "False"):
            problem = f"the LocalQueue {name} is not active: {said}"
            yield Finding(where, problem, OTHER_QUEUE, "warning")
    for job in trial.objects("jobs", "Job")[:1] if form == "jobs" else ():
        tried = kubectl.dry_run(unsuspended(job)).made
        if tried and not workloads.is_suspended(tried):
            problem = "Kueue takes no notice of a Job in a dry run, so ours may stay suspended"
            yield Finding(where, problem, UNMANAGED, "warning")


def _check_volcano(kubectl: Kubectl, trial: Trial, form: Form) -> Iterator[Finding]:
    environment = kubectl.cluster.environment
    if _is_absent(kubectl, VOLCANO):
        remedy = "Install Volcano, or remove trainops_scheduler."
        problem = "Volcano is not installed, so nothing would schedule the run"
        yield Finding(environment.where("trainops_scheduler"), problem, remedy)
        return
    name = environment.settings.trainops_queue or "default"
    problem, is_certain = "", False
    with suppress(KubectlError):
        if kubectl.get(f"queues.{VOLCANO}", name) is None:
            problem, is_certain = f"Volcano has no queue {name}", True
    # Volcano's webhook refuses a group whose queue is missing or closed.
    for group in () if problem else trial.objects("jobs", "PodGroup"):
        if said := kubectl.dry_run(group).refusal:
            problem = f"the cluster refuses the run's PodGroup: {refusals.cause(said)}"
            is_certain = refusals.is_lasting(said, may_wait=True)
    if problem:  # An operator makes the group itself, or ignores the queue.
        where, is_error = environment.where("trainops_queue"), is_certain and form == "jobs"
        yield Finding(where, problem, OTHER_QUEUE, "error" if is_error else "warning")


def _is_absent(kubectl: Kubectl, group: str) -> bool:
    """Discovery needs no rights."""
    return kubectl.request("GET", f"/apis/{group}").status == 404


def _operator_makes_gangs(kubectl: Kubectl) -> bool:
    words = "{.items[*].spec.containers[*].command[*]} {.items[*].spec.containers[*].args[*]}"
    options = ("--all-namespaces", "--field-selector=status.phase=Running")
    listed = kubectl.attempt("get", "pods", *options, f"--output=jsonpath={words}").stdout
    return re.search("-gang-scheduler-name[= ]volcano", listed) is not None
