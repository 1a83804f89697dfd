"""Launching a run on Kubernetes, from bare hosts if need be."""

from contextlib import ExitStack, nullcontext, suppress
from functools import cached_property, partial

from trainops.config.cluster import Cluster
from trainops.errors import raise_on_errors
from trainops.operations import provisioning
from trainops.operations.deploy import Deployment, Options
from trainops.plan import Layout
from trainops.progress import Progress
from trainops.provision.playbook import Change
from trainops.runners import imaging, staging
from trainops.runners.kubernetes import checks, manifests
from trainops.runners.kubernetes.manifests import SHARED_DIR, Workload
from trainops.runners.kubernetes.pod_checks import check_from_pod, memo
from trainops.runners.kubernetes.runner import KubernetesRunner
from trainops.runners.kubernetes.storage_pod import AgentError
from trainops.runs.record import Record
from trainops.target import Target


class ClusterDeployment(Deployment, ExitStack):
    def __init__(self, target: Target, progress: Progress, options: Options) -> None:
        Deployment.__init__(self, target, progress, options)
        ExitStack.__init__(self)
        self.cluster = Cluster(target.environment)

    @cached_property
    def runner(self) -> KubernetesRunner:  # type: ignore[override]
        return self.enter_context(KubernetesRunner(self.target.environment))

    def run(self) -> Record:
        self.check()
        # Records are in the cluster, so it has to exist before one can be looked for.
        provisioning.ensure_ready(self.cluster, self.job, self.progress, self.options.yes)
        return self.finish(self.runner.mend(self.existing() or self.start(None)))

    def launch(self, earlier: Record | None = None) -> Record:
        self.check()
        return self.start(earlier)

    def start(self, earlier: Record | None) -> Record:
        runner, record = self.runner, self.record_for(earlier)
        if earlier:
            runner.clear(earlier)
        form = self.check_cluster()
        with self.progress.stage("image") as stage:
            image, python = imaging.publish(self.target, stage, self.options.image)
        self.data(record, earlier, image, python)

        workload = Workload(self.cluster, record.id, record.launch, form)
        plan = self.target.plan(workload.layout(self.job.replicas))
        resources = {role: self.job.resources(role) for role in self.job.replicas}
        objects = workload.objects(plan, self.job.name, image, resources)
        record.image, record.form, record.replicas = image, form, len(plan.replicas)
        record.output_uri = runner.output_uri(record)
        self.stamp(record)
        self.progress.run = record = self._claim(record, manifests.as_yaml(objects))
        return (
            runner.start(record, not self.options.detach) if record.state == "pending" else record
        )

    def check_cluster(self) -> manifests.Form:
        """Returns the form that the manifests take."""
        with self.progress.stage("cluster", "rights, storage and room"):
            form, findings = checks.check_all(self.runner.kubectl, self.job)
            for warning in raise_on_errors(findings):
                self.progress.warn(warning)
        return form

    def data(self, record: Record, earlier: Record | None, image: str, python: str) -> None:
        job, environment, window = self.job, self.target.environment, self.runner.window(image)
        passed = memo(self.runner.store.root, job, environment, python)
        is_copy = earlier is not None and earlier.id != record.id
        with self.progress.stage("data", "trying storage and tables from a pod") as stage:
            if not (passed and passed.exists()):
                raise_on_errors(check_from_pod(window, job, environment))
                if passed:
                    passed.parent.mkdir(parents=True, exist_ok=True)
                    passed.touch()
            elif not (staging.is_needed(self.target, earlier) or is_copy):
                stage.skip("already tried from a pod")
            folder = f"{SHARED_DIR}/runs/{record.id}"
            if earlier and is_copy:
                source = f"{SHARED_DIR}/runs/{earlier.id}/output"
                # One that has gone comes back from the store.
                with suppress(AgentError) if earlier.store_uri else nullcontext():
                    window.ask("copy", source=source, target=f"{folder}/output")
            if staging.is_needed(self.target, earlier):
                start = partial(window.python, *staging.PROGRAM)
                site = staging.Site(
                    "shared storage", folder, f"{SHARED_DIR}/inputs", start, window.upload
                )
                staging.stage_data(self.target, earlier, site, stage, self.progress)

    def changes(self) -> list[Change]:
        return provisioning.pending_changes(self.cluster, self.job)

    def layout(self, run_id: str) -> Layout:
        return Workload(self.cluster, run_id, 1, "jobs").layout(self.job.replicas)

    def going(self) -> list[Record]:
        return self.runner.store.going(self.request.fingerprint)

    def _claim(self, record: Record, text: str) -> Record:
        """Store the record, or give way to a rival's. No lock is held, so none can go stale."""
        store = self.runner.store
        is_overtaken = record.launch > 1 and store.load(record.id).launch >= record.launch
        if is_overtaken or not store.save(record, text):
            return store.load(record.id)
        if self.options.name is None and record.launch == 1:
            first = self.going()[0]
            if first.id != record.id:
                store.discard(record.id)
                return first
        return record
