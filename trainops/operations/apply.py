"""`invoke apply`: check, apply and follow a TFJob that the user wrote.

It has no supervisor and no record, so all that is known of it is what the cluster says. It is the
user's own, and is never deleted, even when it is stuck.
"""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, TrainopsError, raise_on_errors
from trainops.operations.follow import RETRY_SECONDS
from trainops.progress import Progress
from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes import diagnosis
from trainops.runners.kubernetes import tfjob as checks
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import Object
from trainops.runners.kubernetes.status import waiting_problems
from trainops.runners.kubernetes.tfjob import RESOURCE, TFJobFile, dialect
from trainops.runners.kubernetes.tfjob.logs import PodLogs
from trainops.runners.kubernetes.tfjob.status import failures_of, pods_of, why_failed
from trainops.runners.kubernetes.workloads import endings
from trainops.runs import services

POLL_SECONDS = 1

# Those in runs/reasons.py speak of job.yml and `resume`, and a TFJob has neither.
REMEDIES = {
    "replica_failed": "Fix the error in the last lines.",
    "out_of_memory": "Raise resources.limits.memory in its template.",
    "evicted": "Look at its node. With `restartPolicy: ExitCode`, a killed pod is replaced.",
    "image_pull": "Check the image's name, and imagePullSecrets. Ours is trainops-registry.",
    "no_room": "Ask for less, or set trainops_autoscaled to wait for room.",
    "missing_secret": "Create that Secret in the namespace, or correct its name.",
    "mount_failed": "Check the volumes in its template.",
    "refused": "Ask the cluster's administrator about that quota, policy or node.",
    "queued": "It is waiting for a queue to admit it, or the training operator is not running.",
    "operator_failed": "`kubectl describe tfjob` says more.",
    "lost": "Apply it again.",
}


@dataclass
class Outcome:
    name: str
    env: str
    namespace: str
    state: str = "unapplied"
    """Then `checked` in a dry run, or `applied` and later `succeeded`, `failed` or `stuck`."""
    reason: str | None = None
    reason_code: str | None = None
    failed_in: str | None = None
    last_lines: list[str] = field(default_factory=list)
    left_running: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Application(ExitStack):
    def __init__(self, file: TFJobFile, environment: Environment, progress: Progress) -> None:
        super().__init__()
        self.file = file
        self.environment = environment
        self.progress = progress
        self.outcome = Outcome(file.name, environment.name, environment.settings.trainops_namespace)
        self._failure: PodProblem | None = None
        self._pods: list[Object] = []
        self._warned: set[Finding] = set()

    def run(self, detach: bool, dry_run: bool) -> None:
        with self.progress.stage("check", self.file.document.name):
            kubectl = self._check()
        if dry_run:
            self.outcome.state = "checked"
            return
        with self.progress.stage("apply", f"TFJob {self.file.name}"):
            kubectl.run("apply", "--validate=strict", "--filename=-", stdin=self.file.text)
            self.outcome.state = "applied"
        if not detach:
            with self.progress.stage("run", self.file.name) as stage, PodLogs(kubectl) as logs:
                self._follow(kubectl, logs)
                stage.failed = self.outcome.state != "succeeded"

    def _check(self) -> Kubectl:
        file, environment, cluster = self.file, self.environment, Cluster(self.environment)
        namespace = self.outcome.namespace
        as_written = list(checks.check_file(file, namespace, dialect.written_in(file)))
        if not cluster.exists:
            remedy = "Choose one that has, with --env."
            nowhere = Finding(f"environment {environment.name}", "has no cluster", remedy)
            raise InputError(*as_written, nowhere)
        of_tables = self._check_tables()
        try:
            kubectl = self.enter_context(Kubectl(cluster))
            of_cluster = list(checks.check_in_cluster(file, kubectl))
        except TrainopsError as error:
            raise InputError(*as_written, *of_tables, *error.findings) from error
        findings = list(checks.check_file(file, namespace, dialect.served_by(kubectl)))
        # The server says again, less plainly, some of what we have found.
        places = {finding.where for finding in findings if finding.severity == "error"}
        findings += [*of_tables, *(f for f in of_cluster if f.where not in places)]
        for warning in raise_on_errors(findings):
            self._warn(warning)
        return kubectl

    def _check_tables(self) -> list[Finding]:
        is_cluster_only = self.environment.settings.trainops_maxcompute_cluster_only
        if is_cluster_only or not (self.environment.maxcompute and checks.tables_of(self.file)):
            return []
        with services.running(self.environment) as environment:
            assert environment.maxcompute is not None
            return list(checks.check_tables(self.file, environment.maxcompute))

    def _follow(self, kubectl: Kubectl, logs: PodLogs) -> None:
        began = last_reply = time.monotonic()
        while self.outcome.state == "applied":
            try:
                self._poll(kubectl, logs, time.monotonic() - began)
                last_reply = time.monotonic()
            except KubectlError as error:
                if time.monotonic() > last_reply + RETRY_SECONDS:
                    raise
                self._warn(replace(error.findings[0], remedy="The TFJob goes on. Trying again."))
            for lines in logs.read(POLL_SECONDS):
                self.progress.log(lines)
            if logs.refusal:
                self._warn(Finding("kubectl logs", logs.refusal, "Ask for docs/rbac.yml's Role."))
        for lines in logs.rest():
            self.progress.log(lines)
        self.outcome.last_lines = list(logs.tails[self.outcome.failed_in or ""])

    def _poll(self, kubectl: Kubectl, logs: PodLogs, age: float) -> None:
        name = self.file.name
        tfjob = kubectl.get(RESOURCE, name)
        if tfjob is None or tfjob["metadata"].get("deletionTimestamp"):
            return self._end("failed", PodProblem("lost", name, "it was deleted", True))
        pods = self._pods = pods_of(kubectl, tfjob, self._pods)
        logs.attach(pods)
        self.outcome.left_running = [
            diagnosis.replica_of(pod)
            for pod in pods
            if diagnosis.is_active(pod) and not pod["metadata"].get("deletionTimestamp")
        ]
        # Kept, since a pod that the operator replaces takes its status with it.
        failures = list(failures_of(pods))
        self._failure = failures[0] if failures else self._failure
        if "Failed" in endings(tfjob):  # It may be marked Succeeded as well.
            return self._end("failed", why_failed(tfjob, self._failure))
        if "Succeeded" in endings(tfjob):
            return self._end("succeeded")
        waiting = waiting_problems(kubectl, [tfjob], pods, kubectl.cluster.may_wait_for_room, age)
        if fatal := next((problem for problem in waiting if problem.is_fatal), None):
            return self._end("stuck", fatal)
        for problem in (*waiting, *failures):
            # The remedies for a refusal name settings, which do not reach the user's pods.
            remedy = problem.remedy if problem.code == "queued" else None
            self._warn(Finding(name, problem.reason, remedy or REMEDIES[problem.code]))
        return None

    def _end(self, state: str, problem: PodProblem | None = None) -> None:
        outcome = self.outcome
        outcome.state = state
        if problem:
            outcome.reason_code, outcome.reason = problem.code, problem.reason
            outcome.failed_in = None if problem.source == outcome.name else problem.source

    def _warn(self, finding: Finding) -> None:
        if finding not in self._warned:
            self._warned.add(finding)
            self.outcome.warnings.append(f"{finding.where}: {finding.problem}")
            self.progress.warn(replace(finding, severity="warning"))
