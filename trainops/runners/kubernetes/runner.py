"""Start, observe and stop runs in a cluster."""

import json
import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import (
    LAUNCH_LABEL,
    RUN_LABEL,
    SHARED_DIR,
    Object,
    has_operator,
)
from trainops.runners.kubernetes.records import ClusterStore
from trainops.runners.kubernetes.status import LaunchStatus, look
from trainops.runners.kubernetes.storage_pod import STORAGE_POD_LABEL, StoragePod
from trainops.runs.mirror import mirror
from trainops.runs.record import Record, now
from trainops.runs.refresh import apply_progress, apply_verdict
from trainops_supervisor import folder

LINGER_SECONDS = 20
KINDS = {"jobs": "jobs,services,configmaps", "tfjob": "tfjobs,configmaps"}


class KubernetesRunner(ExitStack):
    def __init__(self, environment: Environment) -> None:
        super().__init__()
        self.environment = environment
        self.cluster = Cluster(environment)
        self.kubectl = self.enter_context(Kubectl(self.cluster))
        self.store = ClusterStore(self.kubectl)
        self._windows: dict[str, StoragePod] = {}
        self._sights: dict[tuple[str, int], LaunchStatus] = {}

    def window(self, image: str | None) -> StoragePod:
        if str(image) not in self._windows:
            self._windows[str(image)] = StoragePod(self.kubectl, str(image))
            self.callback(self._windows[str(image)].close)
        return self._windows[str(image)]

    def start(self, record: Record, is_watched: bool = False) -> Record:
        """Apply the manifests that are stored with a pending record. Anybody may, and twice."""
        text, window = self.store.manifests(record.id), self.window(record.image)
        if is_watched and not window.is_open:
            text += f"---\n{json.dumps(window.manifest())}\n"
        options = ("--server-side", "--field-manager=trainops", "--filename=-")
        self.kubectl.run("apply", *options, stdin=text)
        record.state = "starting"
        return self._save(record)

    def mend(self, record: Record) -> Record:
        return self.start(record) if record.state == "pending" else record

    def observe(self, record: Record, with_logs: bool = False) -> Record:
        if record.is_final:
            if with_logs and (record.attempts or record.launch > 1):
                self._mirror(record, with_logs, has_ended=True)
            return record
        if record.state == "pending":
            return record
        sight = self._sight(record)
        pods, trouble, is_gone = sight.pods, sight.trouble, sight.is_gone
        record.reason_code, record.reason = (
            (trouble.code, trouble.reason) if trouble else (None, None)
        )
        has_run = any(pod["status"]["phase"] != "Pending" for pod in pods)
        if (has_run or is_gone) and not (trouble and trouble.is_fatal):
            if self._mirror(record, with_logs):
                record.reason_code, record.reason = "disk_full", "shared storage is full"
            apply_progress(record, self.store.launch(record))
        verdict = folder.read(self.store.launch(record).verdict)
        if verdict:
            is_clear = not any(map(diagnosis.is_active, pods))
            if is_clear or now().timestamp() > verdict["ended"] + LINGER_SECONDS:
                return self._conclude(record, pods)
        elif trouble and trouble.is_fatal:
            return self._fail(record, trouble)
        elif is_gone:
            lost = PodProblem("lost", "supervisor", "its pods were removed before a verdict", True)
            return self._fail(record, next(diagnosis.ended(pods), lost), pods)
        return record

    def stop(self, record: Record) -> Record:
        record = self.observe(record)
        if record.state in ("running", "stopping") and record.reason_code != "disk_full":
            # Through the lead, so that every replica has its time to save.
            path = f"{_folder(record)}/launches/{record.launch}/stop.json"
            self.window(record.image).ask("write", path=path, keep=True)
            patience = time.monotonic() + self.cluster.settings.trainops_grace + 30
            while not (record := self.observe(record)).is_final:
                if time.monotonic() > patience and not record.is_uploading:
                    break
                time.sleep(0.25)
        if not record.is_final:
            record.end("stopped", "stopped", "stopped on request", now())
            record = self._save(record)
            self.remove(record)
        return record

    def output_uri(self, record: Record) -> str:
        settings = self.cluster.settings
        claim = f"{settings.trainops_namespace}/{settings.trainops_storage_claim}"
        return f"pvc://{claim}/runs/{record.id}/output"

    def remote_folder(self, record: Record) -> str | None:
        return _folder(record)

    def ask(self, record: Record, do: str, **request: object) -> dict[str, Any]:
        return self.window(record.image).ask(do, **request)

    def code(self, record: Record) -> Path:
        """From the run's image."""
        return self._download(record, "/data", "code")

    def collect(self, record: Record) -> Record:
        output = self._download(record, f"{_folder(record)}/output", "output")
        (output.parent / f"collected-{record.launch}").touch()
        record.output_dir = str(output)
        return record

    def remove(self, record: Record) -> list[str]:
        """Its objects in the cluster, but never its record or its folder."""
        # The operator's definition may have been removed since, and its objects with it.
        kinds = KINDS["tfjob" if record.form == "tfjob" and has_operator(self.kubectl) else "jobs"]
        if record.form == "jobs" and self.cluster.settings.trainops_scheduler == "volcano":
            kinds += ",podgroups.scheduling.volcano.sh"
        # Not those of a later launch, which another command may have started.
        launches = ",".join(map(str, range(1, record.launch + 1)))
        selector = f"--selector={RUN_LABEL}={record.id},{LAUNCH_LABEL} in ({launches})"
        options = (selector, "--timeout=2m", "--output=name")
        return self.kubectl.run("delete", f"{kinds},pods", *options).split()

    def clear(self, record: Record) -> None:
        """Before a run starts again. A pod on a node that was away may still be training."""
        pods = self.kubectl.items("pods", f"--selector={RUN_LABEL}={record.id}")
        launches = {p["metadata"]["labels"][LAUNCH_LABEL] for p in pods if diagnosis.is_active(p)}
        if any(int(launch) <= record.launch for launch in launches):
            self.remove(record)

    def runs_with_objects(self) -> set[str]:
        """Each launch has a ConfigMap for its plan."""
        plans = self.kubectl.items("configmaps", f"--selector={RUN_LABEL}")
        return {plan["metadata"]["labels"][RUN_LABEL] for plan in plans}

    def remove_closed_windows(self) -> None:
        """Those of commands that were killed."""
        ended = "--field-selector=status.phase!=Running,status.phase!=Pending"
        self.kubectl.run("delete", "pods", f"--selector={STORAGE_POD_LABEL}", ended)

    def _download(self, record: Record, source: str, name: str) -> Path:
        target = self.store.folder(record.id) / name
        draft = target.with_suffix(f".{os.getpid()}")
        try:
            self.window(record.image).download(source, draft)
            shutil.rmtree(target, ignore_errors=True)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return target

    def _save(self, record: Record) -> Record:
        return record if self.store.save(record) else self.store.load(record.id)

    def _sight(self, record: Record) -> LaunchStatus:
        """While all is well, the API server is asked less often than the logs are."""
        last = self._sights.get((record.id, record.launch))
        is_ending = Path(self.store.launch(record).verdict).exists()
        if last is None or last.is_stale(is_ending):
            last = self._sights[record.id, record.launch] = look(self.kubectl, record)
        return last

    def _mirror(self, record: Record, with_logs: bool, has_ended: bool = False) -> bool:
        ask, copy = self.window(record.image).ask, self.store.folder(record.id)
        return mirror(ask, _folder(record), copy, record.launch, with_logs, has_ended)

    def _conclude(self, record: Record, pods: list[Object]) -> Record:
        apply_verdict(record, self.store.launch(record))
        if record.reason_code in ("replica_lost", "evicted"):
            # A supervisor that died with its pod could not say why. The cluster can.
            causes = (t for t in diagnosis.ended(pods) if t.source == record.failed_in)
            if cause := next((t for t in causes if t.code != "replica_failed"), None):
                record.reason_code, record.reason = cause.code, cause.reason
        record = self._save(record)
        if any(map(diagnosis.is_active, pods)):
            self.remove(record)
        return record

    def _fail(
        self, record: Record, trouble: PodProblem, pods: list[Object] | None = None
    ) -> Record:
        record.end("failed", trouble.code, trouble.reason, now())
        record.failed_in = trouble.source
        for pod in (pod for pod in pods or [] if diagnosis.replica_of(pod) == trouble.source):
            said = self.kubectl.attempt("logs", pod["metadata"]["name"], "--tail=15").stdout
            record.last_lines = said.splitlines() or record.last_lines
        if not self.store.save(record):  # Somebody has stopped or resumed it meanwhile.
            return self.store.load(record.id)
        self.remove(record)
        return record


def _folder(record: Record) -> str:
    return f"{SHARED_DIR}/runs/{record.id}"
