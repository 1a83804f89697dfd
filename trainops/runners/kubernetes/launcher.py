"""Launches a run on Kubernetes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from trainops.errors import Finding, StageError, TrainopsError, raise_on_errors
from trainops.plan import Plan
from trainops.progress import Stage
from trainops.provision.readiness import GPU, NPU, SITE, has_gpu_work
from trainops.remote.liveness import found_down
from trainops.runners import imaging, staging
from trainops.runners.agent import AgentError
from trainops.runners.api import RemoteLauncher
from trainops.runners.kubernetes import (
    avoiding,
    checks,
    job_secrets,
    manifests,
    pod_checks,
    removal,
    volume,
)
from trainops.runners.kubernetes.manifests import SHARED_DIR, Workload
from trainops.runners.kubernetes.pulling import EarlyPull
from trainops.runners.kubernetes.runner import KubernetesRunner
from trainops.runners.kubernetes.storage_pod import StoragePod
from trainops.runs.record import Record
from trainops_supervisor import agent

GIVE_WAY_SECONDS = {"starting": 30.0, "running": 600.0}
"""The first is for --wait. The second outlasts a node's reboot."""


class KubernetesLauncher(RemoteLauncher):
    runner: KubernetesRunner
    _checked: checks.Checked | None = None
    _launch = 1
    _published: imaging.Published
    _nodes: Sequence[str] = ()
    _avoided = avoiding.Avoided()

    def playbooks(self) -> list[str]:
        cluster, job, playbooks = self.runner.cluster, self.job, [SITE]
        if cluster.npu and job.uses_npus:
            playbooks.append(NPU)
        if has_gpu_work(cluster) and any(job.resources(role).gpu for role in job.replicas):
            playbooks.append(GPU)
        return playbooks

    def check_room(self) -> list[Finding]:
        try:
            return checks.check_all(self.runner.kubectl, self.target).findings
        except TrainopsError as error:
            if self.runner.cluster.is_existing:
                return list(error.findings)
            # A cluster of our own may be yet to be made.
            return [replace(finding, severity="warning") for finding in error.findings]

    def allocate(self, record: Record, stage: Stage) -> None:
        stage.tell("rights, storage and room")
        if self.options.resume_from:
            removal.require_ended(self.runner.kubectl, self.options.resume_from)
        is_followed, wait = not self.options.detach, self.options.wait
        check = partial(checks.check_all, self.runner.kubectl, self.target, is_followed, wait)
        checked = check()
        # A storage pod that this command has opened already may hold what the replicas need.
        if checked.is_tight and self.runner.readers.close():
            checked = check()
        self.progress.raise_or_warn(checked.findings)
        # Kubernetes goes on placing pods on a dead node for most of a minute.
        if down := {host.lower() for host in found_down(self.target.environment)}:
            nodes = checked.nodes or map(str.lower, self.runner.cluster.nodes)
            self._nodes = [node for node in nodes if node not in down]
            checked = replace(checked, nodes=list(self._nodes) or checked.nodes)
        self._avoided = avoiding.choose(self.runner.kubectl, self.job, record, down)
        self.progress.raise_or_warn(self._avoided.findings)
        self._checked, record.form, self._launch = checked, checked.form, record.launch
        record.waits = wait or self.runner.cluster.may_wait_for_room
        settings = self.target.environment.settings
        claim = f"{settings.trainops_namespace}/{settings.trainops_storage_claim}"
        record.output_uri = f"pvc://{claim}/runs/{record.id}/output"

    def prepare_image(self, record: Record, stage: Stage) -> None:
        self._published = imaging.publish(self.target, stage, self.options, self.runner.home)
        record.image = self._published.image

    def reserve(self, record: Record) -> None:
        """Do nothing: `submit` settles a race by compare-and-swap, so no lock can go stale."""

    def stage_data(self, record: Record, stage: Stage) -> None:
        pod, checked = self.runner.storage_pod(record), self._checked
        assert checked is not None, "allocate comes first"
        pull = EarlyPull(self.runner.kubectl, self.job, self._published.image, checked)
        pod.serve_deploy(
            checked.storage_size, pull.placement, self.progress.warn, self.options.wait
        )
        with pull.meanwhile(is_new=self._published.needs_test(self.runner.home)):
            pod.wait_until_open(stage.tell)
            stage.skip("already tried from a pod")
            self._check_from(pod, stage)
            self._copy_inputs(pod, record, stage)
        # With fewer nodes than replicas, a preference would only crowd them together.
        if len(nodes := pull.nodes | {pod.node} - {None}) >= sum(self.job.replicas.values()):
            self._nodes = sorted(map(str, nodes))

    def _check_from(self, pod: StoragePod, stage: Stage) -> None:
        job, environment, home = self.job, self.target.environment, self.runner.home
        if self._published.needs_test(home):
            stage.work("trying the framework's import in a pod")
            self._published.test_import(home, partial(pod_checks.try_command, pod), self.progress)
        marker = pod_checks.passed_marker(home, job, environment, self._published.dependencies)
        if not (marker and marker.exists()):
            stage.work("trying storage and tables from a pod")
            raise_on_errors(pod_checks.check_from_pod(pod, job, environment))
            if marker:
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()

    def _copy_inputs(self, pod: StoragePod, record: Record, stage: Stage) -> None:
        resume_from, run_dir = self.options.resume_from, manifests.run_dir(record.id)
        if resume_from and resume_from.id != record.id:
            stage.work(f"copying the output of {resume_from.id}")
            source = f"{manifests.run_dir(resume_from.id)}/output"
            is_copied = pod.call(agent.copy_folder, source, f"{run_dir}/output")
            if not (is_copied or resume_from.store_uri):  # Else it comes back from the store.
                problem = "its output is no longer on shared storage"
                raise StageError.at(resume_from.id, problem, "Deploy the job again.")
        if staging.is_needed(self.target, resume_from):
            stage.skipped = False
            start, cache = partial(pod.python, *staging.PROGRAM), f"{SHARED_DIR}/inputs"
            there = staging.Destination(pod.name, run_dir, cache, start, pod.upload)
            staging.stage_data(self.target, resume_from, there, stage, self.progress)

    def plan(self, run_id: str) -> Plan:
        return self.target.plan(self._workload(run_id).layout(self.job.replicas))

    def submit(self, record: Record, plan: Plan) -> Record:
        record.replicas = len(plan.replicas)
        give_way = {"running": GIVE_WAY_SECONDS["running"]}
        give_way = GIVE_WAY_SECONDS if self.options.wait else give_way
        plan = replace(plan, token_file=self._write_token(record), give_way_seconds=give_way)
        self.runner.storage_pod(record).end_deploy()
        workload, kubectl = self._workload(record.id), self.runner.kubectl
        objects = workload.objects(plan, self.job, str(record.image))
        if record.secrets:  # First, since any command may start a run that has been saved.
            job_secrets.create(kubectl, record, self.target.secrets)
        self.progress.run = saved = self._save_first(record, manifests.as_yaml(objects))
        started = self.runner.start_if_pending(saved)
        if started.id != record.id:
            job_secrets.blank(kubectl, record)
        elif record.secrets:
            job_secrets.give_to(kubectl, record, workload.name)
        return started

    def _write_token(self, record: Record) -> str:
        pod = self.runner.storage_pod(record)
        try:
            name = pod.call(agent.prepare_launch, manifests.run_dir(record.id), record.launch)
        except AgentError as error:
            raise StageError(pod_checks.cannot_write(error, self.target.environment)) from error
        if pod.is_mounted:
            volume.remember_mounted(self.runner.kubectl)
        return name

    def _workload(self, run_id: str) -> Workload:
        if self._checked is None:  # A dry run.
            return Workload(self.runner.cluster, run_id, self._launch, "jobs")
        cluster, form = self._checked.cluster, self._checked.form
        nodes = [node for node in self._nodes if node not in self._avoided.nodes]
        return Workload(cluster, run_id, self._launch, form, nodes, self._avoided.apply)

    def _save_first(self, record: Record, text: str) -> Record:
        """Save the record with its manifests, or return that of a concurrent deploy that won."""
        store = self.runner.store
        is_overtaken = record.launch > 1 and store.load(record.id).launch >= record.launch
        if is_overtaken or not store.save(record, text):
            return store.load(record.id)
        if self.options.name is None and record.launch == 1:
            twins = filter(self.is_twin, store.active_runs(self.request.fingerprint))
            first = next(twins, record)
            if first.id != record.id:
                store.discard(record.id)
                return first
        return record
