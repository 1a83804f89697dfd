"""Starts, observes and stops runs in a cluster."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from trainops.checks.image import check_image
from trainops.config.cluster_checks import check_cluster
from trainops.config.environment import Environment
from trainops.errors import ConnectionLost, Finding, StageError, listing
from trainops.progress import Progress
from trainops.remote.kubectl import Kubectl
from trainops.runners.agent import AgentError, Caller
from trainops.runners.api import Launcher, Options, Runner
from trainops.runners.capacity import Capacity
from trainops.runners.kubernetes import avoiding, diagnosis, draining, job_secrets, removal, usage
from trainops.runners.kubernetes.debugging import KubernetesDebugger
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import (
    RUN_LABEL,
    SHARED_DIR,
    Object,
    from_yaml,
    run_dir,
)
from trainops.runners.kubernetes.npu_checks import check_ranks
from trainops.runners.kubernetes.readers import Readers
from trainops.runners.kubernetes.records import ClusterStore
from trainops.runners.kubernetes.status import LaunchStatus, get_status
from trainops.runners.kubernetes.storage_pod import (
    PodRefused,
    StorageMissing,
    StoragePod,
)
from trainops.runners.remote_folder import RemoteFolder, download
from trainops.runners.space import Space
from trainops.runs.record import Record, now, user
from trainops.runs.refresh import apply_progress, apply_verdict
from trainops.target import Target
from trainops_supervisor import agent, folder, state

LINGER_SECONDS = 20
ANNOUNCE_SECONDS = 300
"""How long a lead, or its replacement, may take to do what follows from its verdict."""
DISK_FULL = "shared storage is full"


class KubernetesRunner(Runner):
    name = "kubernetes"
    uses_images = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._started: set[str] = set()
        """The runs that this command has started."""
        self._statuses: dict[tuple[str, int], LaunchStatus] = {}

    @cached_property
    def kubectl(self) -> Kubectl:
        """Opened at first use, since a deploy may have to make the cluster first."""
        return self.cleanup.enter_context(Kubectl(self.cluster))

    @cached_property
    def store(self) -> ClusterStore:
        return ClusterStore(self.kubectl)

    @cached_property
    def readers(self) -> Readers:
        readers = Readers(self.kubectl)
        self.cleanup.callback(readers.close)
        return readers

    def launcher(self, target: Target, progress: Progress, options: Options) -> Launcher:
        from trainops.runners.kubernetes.launcher import KubernetesLauncher

        return KubernetesLauncher(self, target, progress, options)

    def check(self, target: Target, offline: bool, has_image: bool) -> list[Finding]:
        job = target.job
        with ThreadPoolExecutor() as pool:
            of_image = None if has_image else pool.submit(check_image, job, self.cluster, offline)
            findings = super().check(target, offline, has_image)
            findings += check_ranks(self.cluster, job)
            return findings + (of_image.result() if of_image else [])

    def check_inventory(self) -> list[Finding]:
        return check_cluster(self.cluster, is_needed=True)

    def storage_pod(self, record: Record) -> StoragePod:
        return self.readers.storage_pod(record)

    def start_if_pending(self, record: Record) -> Record:
        """Apply the manifests that are stored with a pending record. Doing so twice is safe."""
        if record.state != "pending":
            return record
        self._started.add(record.id)
        for item in from_yaml(self.store.manifests(record.id)):
            self.kubectl.apply(item)
        record.state = "starting"
        return self._save(record)

    def space(self) -> Space:
        from trainops.runners.kubernetes.space import KubernetesSpace

        return KubernetesSpace(self)

    def observe(self, record: Record, with_logs: bool = False) -> Record:
        if record.is_final:
            if with_logs and (record.attempts or record.launch > 1):
                self._sync(record, with_logs, has_ended=True)
            return self.reported(record)
        if record.state == "pending":
            return record
        status = self._status(record)
        if status.is_gone and self.store.has(record.id):  # Another command may have stopped it.
            stored = self.store.load(record.id)
            if stored.is_final or stored.launch > record.launch:
                return self.observe(stored, with_logs)
        pods, problem = status.pods, status.problem
        _explain(record, problem)
        has_run = any(pod["status"]["phase"] != "Pending" for pod in pods)
        # A pod's phase is up to a second behind its log, and an open storage pod is free to ask.
        is_readable = has_run or status.is_gone or status.has_replacements
        is_readable |= self.storage_pod(record).is_open
        if is_readable and not self._read_folder(record, status, with_logs):
            return record  # It may have a verdict, so nothing can be concluded.
        if record.state == "starting":
            record.step = status.pulling or (record.step if record.attempts else None)
        if verdict := state.read(self.store.launch(record).verdict, state.VERDICT):
            _explain(record, None)
            if self._is_settled(record, status, now().timestamp() - verdict["ended"]):
                return self._conclude(record, pods)
        elif problem and self._is_the_end(record, problem, status):
            return self._fail(record, problem, [])
        elif status.is_gone:
            lost = PodProblem("lost", "supervisor", "its pods were removed before a verdict", True)
            return self._fail(record, next(diagnosis.ended(pods), lost), pods)
        return record

    def stop(self, record: Record) -> Record:
        record = self.observe(record)
        if record.reason_code == "refused" and not record.is_final and self._status(record).is_gone:
            record = self.observe(record, with_logs=True)  # Raise rather than hide its verdict.
        if record.state in ("running", "stopping") and self._can_lead_stop(record):
            # Through the lead, so that every replica has its time to save.
            path = folder.Launch(run_dir(record.id), record.launch).stop
            with suppress(PodRefused, AgentError):  # Deleting its pods gives them that time too.
                self.readers.any_for(record).call(agent.request_stop, path, user())
                record = self.wait_for_stop(record, 30)
        if not record.is_final:
            _explain(record, None)
            record.stopped_by = user()
            record.end("stopped", "stopped", "stopped on request", now())
            record = self._save(record)
            removal.remove(self.kubectl, record)
        return record

    def mark_reported(self, record: Record, is_taking: bool) -> bool:
        return self.store.mark_reported(record, is_taking)

    def debugger(self) -> KubernetesDebugger:
        return KubernetesDebugger(self)

    def remote_folder(self, record: Record) -> RemoteFolder:
        copy, tails = self.store.folder(record.id), self.store.tails.get(record.id)
        return RemoteFolder(self.readers.any_for(record), run_dir(record.id), copy, tails)

    def models_dir(self, job: str | None) -> tuple[Caller, str] | None:
        """A pod needs an image, so this takes the newest that has run."""
        if pods := self.readers.by_image.values():
            return max(pods, key=lambda pod: pod.is_open), SHARED_DIR
        for limit in (10, 0):
            # A run that nobody watched to its end is still recorded as starting.
            records = self.store.records(job, limit)
            started = [r for r in records if r.attempts] + [r for r in records if not r.is_final]
            if started:
                return self.storage_pod(started[0]), SHARED_DIR
        return None

    def download_code(self, record: Record) -> Path:
        """The code is in the run's image."""
        return download([self.storage_pod(record)], "/data", super().download_code(record))

    def download_output(self, record: Record) -> Path:
        source = f"{run_dir(record.id)}/output"
        return download([self.storage_pod(record)], source, super().download_output(record))

    def prune(self, older_than: float, dry_run: bool) -> list[str]:
        plans = self.kubectl.items("configmaps", f"--selector={RUN_LABEL}")  # One for each launch.
        ids = sorted({plan["metadata"]["labels"][RUN_LABEL] for plan in plans})
        # Observing settles a run that ended while nobody watched, before its pods are gone.
        records = [self.observe(record) for record in self.store.load_all(ids)]
        limit = now() - timedelta(seconds=older_than)
        old = [record for record in records if record.ended and record.ended <= limit]
        if not dry_run:
            for record in old:
                removal.remove(self.kubectl, record)
            removal.remove_leftovers(self.kubectl)
        return [record.id for record in old]

    def capacity(self) -> Capacity:
        return usage.capacity(self.kubectl)

    def drain(self, node: str, progress: Progress, yes: bool) -> list[str]:
        return draining.drain(self.kubectl, node, progress, yes)

    def undo_drain(self, node: str) -> None:
        draining.undo(self.kubectl, node)

    def _save(self, record: Record) -> Record:
        return self.reported(record if self.store.save(record) else self.store.load(record.id))

    def _status(self, record: Record) -> LaunchStatus:
        """Return the launch's status. While all is well, it is fetched less often than the logs."""
        last = self._statuses.get((record.id, record.launch))
        is_ending = Path(self.store.launch(record).verdict).exists()
        if last is None or last.is_stale(is_ending):
            last = self._statuses[record.id, record.launch] = get_status(self.kubectl, record)
        return last

    def _is_the_end(self, record: Record, problem: PodProblem, status: LaunchStatus) -> bool:
        """A run that has begun waits for room. Only its own deploy ends one that is crowded out."""
        has_begun = record.started or status.has_replacements
        if has_begun and (problem.code == "no_room" or "exceeded quota" in problem.reason):
            return False
        return problem.is_fatal and (record.id in self._started or not problem.is_busy)

    def _can_lead_stop(self, record: Record) -> bool:
        """Not if the disk is full, or the lead's own pod is waiting for room or for its node."""
        plan = state.read(self.store.launch(record).plan, state.PLAN)
        there = map(diagnosis.replica_of, filter(diagnosis.is_ready, self._status(record).pods))
        is_absent = record.reason and plan and plan["replicas"][0]["name"] not in there
        return record.reason_code != "disk_full" and not is_absent

    def _sync(self, record: Record, with_logs: bool, has_ended: bool = False) -> bool:
        return self.readers.read(
            record, lambda: self.remote_folder(record).sync(record.launch, with_logs, has_ended)
        )

    def _read_folder(self, record: Record, status: LaunchStatus, with_logs: bool) -> bool:
        """Copy the run's state. Return False if no pod can read it."""
        try:
            if self._sync(record, with_logs):
                _explain(record, PodProblem("disk_full", "supervisor", DISK_FULL, False))
        except StorageMissing:
            if not (status.is_gone and _cause(status.pods, "mount_failed")):
                raise
        except StageError as error:
            # What keeps a replica from starting may do the same to the storage pod.
            if status.is_hopeless and not isinstance(error, ConnectionLost):
                return True
            if status.problem and isinstance(error, PodRefused) and not status.is_gone:
                return False  # Its own problem says more.
            if with_logs or not isinstance(error, PodRefused):
                raise
            (finding,) = error.findings
            reason = f"{finding.where} cannot be read: {finding.problem}"
            _explain(record, PodProblem("refused", "supervisor", reason, False, finding.remedy))
            return False
        apply_progress(record, self.store.launch(record))
        return True

    def _is_settled(self, record: Record, status: LaunchStatus, seconds: float) -> bool:
        """Whether nothing more will follow from a verdict that was given this long ago."""
        if not state.is_over(self.store.launch(record)):
            return status.is_gone or seconds > ANNOUNCE_SECONDS
        return seconds > LINGER_SECONDS or not any(map(diagnosis.is_active, status.pods))

    def _conclude(self, record: Record, pods: list[Object]) -> Record:
        apply_verdict(record, self.store.launch(record))
        if record.reason_code in ("replica_lost", "evicted", "start_timeout"):
            # A supervisor that died with its pod, or did not start, could not say why.
            own = [pod for pod in pods if diagnosis.replica_of(pod) == record.failed_in]
            if cause := _cause(own, "mount_failed", "out_of_memory", "evicted", "refused"):
                record.reason_code, record.reason = cause.code, cause.reason
        elif record.reason_code == "channel_blocked":
            policies = self.kubectl.attempt("get", "networkpolicies", "--output=name").stdout
            if names := [line.partition("/")[2] for line in policies.split()]:
                record.reason = f"{record.reason}; the namespace has NetworkPolicy {listing(names)}"
        avoiding.note_end(record, pods)
        job_secrets.blank(self.kubectl, record)
        record = self._save(record)
        if any(map(diagnosis.is_active, pods)):
            removal.remove(self.kubectl, record)
        return record

    def _fail(self, record: Record, problem: PodProblem, pods: list[Object]) -> Record:
        record.end("failed", problem.code, problem.reason, now())
        record.failed_in, record.remedy = problem.source, problem.remedy
        avoiding.note_end(record, self._status(record).pods)
        for pod in (pod for pod in pods if diagnosis.replica_of(pod) == problem.source):
            said = self.kubectl.attempt("logs", pod["metadata"]["name"], "--tail=15").stdout
            record.last_lines = said.splitlines() or record.last_lines
        if not self.store.save(record):  # Somebody has stopped or resumed it meanwhile.
            return self.store.load(record.id)
        self.reported(record)
        removal.remove(self.kubectl, record)
        return record


def _explain(record: Record, problem: PodProblem | None) -> None:
    """Say why a run that has not ended is waiting, or that it is not."""
    record.reason_code = problem.code if problem else None
    record.reason = problem.reason if problem else None
    record.remedy = problem.remedy if problem else None


def _cause(pods: list[Object], *codes: str) -> PodProblem | None:
    return next((problem for problem in diagnosis.ended(pods) if problem.code in codes), None)
