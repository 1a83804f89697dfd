"""Deploy: check, hosts, cluster, image, data, run, collect.

What is the same everywhere is here. `launch` is in deploy_here.py, deploy_over_ssh.py and
deploy_to_cluster.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from trainops.errors import raise_on_errors
from trainops.operations.check import is_plain_process, preflight
from trainops.operations.follow import wait_and_collect
from trainops.plan import Layout, Plan
from trainops.progress import Progress
from trainops.provision.playbook import Change
from trainops.runners import Runner, run_folder
from trainops.runs import names
from trainops.runs.logs import LogReader
from trainops.runs.record import Record, now
from trainops.target import Target


@dataclass(frozen=True)
class Options:
    name: str | None = None
    image: str | None = None
    yes: bool = False
    detach: bool = False


class Deployment(ABC):
    runner: Runner

    def __init__(self, target: Target, progress: Progress, options: Options) -> None:
        self.target = target
        self.job = target.job
        self.progress = progress
        self.options = options
        self.request = target.request(options.image)

    def run(self) -> Record:
        return self.finish(self.existing() or self.launch())

    @abstractmethod
    def launch(self, earlier: Record | None = None) -> Record:
        """All up to the start. It may return a rival that another command has started meanwhile.

        `earlier` is a run to go on from. One that succeeded is copied: `latest` may point at it.
        """

    @abstractmethod
    def layout(self, run_id: str) -> Layout: ...

    @abstractmethod
    def going(self) -> list[Record]:
        """Identical runs that may not have ended."""

    def changes(self) -> list[Change]:
        """What launching would do to hosts."""
        return []

    def rehearse(self) -> Plan:
        """What would be started."""
        return self.target.plan(self.layout("RUN"))

    def check(self) -> None:
        with self.progress.stage("check", "files and inputs"):
            for warning in raise_on_errors(
                preflight(self.target, has_image=bool(self.options.image))
            ):
                self.progress.warn(warning)

    def finish(self, record: Record, logs: LogReader | None = None) -> Record:
        return (
            record
            if self.options.detach
            else wait_and_collect(self.runner, record, self.progress, logs)
        )

    def existing(self) -> Record | None:
        """The run of this name, or an identical one that is still going."""
        store, name = self.runner.store, self.options.name
        if name is None:
            record = next(
                (r for r in map(self.runner.observe, self.going()) if not r.is_final), None
            )
        elif store.has(run_id := names.id_for_name(name)):
            record = self.runner.observe(store.load(run_id))
        else:
            return None
        if record is None or record.reason_code == "not_started":
            return None
        note = f"Run {record.id} {'has already ended' if record.is_final else 'is already going'}."
        if record.request.fingerprint != self.request.fingerprint:
            note += " It was made from other code or settings; use another --name to train anew."
        self.progress.note(note)
        self.progress.run = record
        return record

    def rival(self, earlier: Record | None) -> Record | None:
        """What another command has started meanwhile. Call it with the store locked."""
        if earlier is None or earlier.state == "succeeded":
            return self.existing()
        current = self.runner.observe(self.runner.store.load(earlier.id))
        return current if current.launch > earlier.launch else None

    def record_for(self, earlier: Record | None) -> Record:
        if earlier and earlier.state != "succeeded":
            record = earlier.model_copy(update={"request": self.request})
            record.reopen()
            return record
        name = self.options.name
        record = Record(
            id=names.fresh_id(self.job.name) if name is None else names.id_for_name(name),
            name=name,
            env=self.target.environment.name,
            job=self.job.name,
            user=run_folder.user(),
            commit=earlier.commit if earlier else run_folder.commit(self.job.home),
            created=now(),
            request=self.request,
        )
        if earlier:
            self.progress.note(
                f"Run {record.id} goes on from a copy of the output of {earlier.id}."
            )
        return record

    def stamp(self, record: Record) -> None:
        """Just before the start."""
        for stage in self.progress.done:
            record.time_stage(stage.name, stage.seconds, stage.skipped)
        sizes = [self.job.resources(role) for role, _ in self.job.slots()]
        asked = sum((size.gpu or 0) + (size.npu or 0) for size in sizes)
        record.accelerators = sum(map(len, record.cards.values())) or asked
        record.store_uri = self.target.store_uri(record.id)
        if record.store_uri:
            record.output_uri = f"{record.store_uri}/output/"
        record.launched = now()


@contextmanager
def deployment_of(target: Target, progress: Progress, options: Options) -> Iterator[Deployment]:
    if target.environment.settings.trainops_runner == "kubernetes":
        from trainops.operations.deploy_to_cluster import ClusterDeployment

        with ClusterDeployment(target, progress, options) as deployment:
            yield deployment
    elif not is_plain_process(target.job, target.environment):
        from trainops.operations.deploy_over_ssh import SshDeployment

        with SshDeployment(target, progress, options) as over_ssh:
            yield over_ssh
    else:
        from trainops.operations.deploy_here import LocalDeployment

        yield LocalDeployment(target, progress, options)


def deploy(target: Target, progress: Progress, options: Options) -> Record:
    with deployment_of(target, progress, options) as deployment:
        return deployment.run()
