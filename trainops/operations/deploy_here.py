"""Launching a run as processes on this machine."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from trainops.errors import InputError
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import Lock, this_platform
from trainops.images.python_env import is_built, lock_for, python_for
from trainops.operations.deploy import Deployment, Options
from trainops.plan import Layout
from trainops.progress import Progress
from trainops.runners import run_folder, staging
from trainops.runners.local.runner import LocalRunner
from trainops.runs.record import Record
from trainops.target import Target


class LocalDeployment(Deployment):
    runner: LocalRunner

    def __init__(self, target: Target, progress: Progress, options: Options) -> None:
        super().__init__(target, progress, options)
        if options.image:
            raise InputError.at("--image", "this environment runs no images", "Leave it out.")
        self.runner = LocalRunner(target.environment)
        self.store = self.runner.store

    def launch(self, earlier: Record | None = None) -> Record:
        self.check()
        lock, python = self.image()
        with ExitStack() as stack:
            with self.store.locked():
                if rival := self.rival(earlier):
                    return rival
                record = self.record_for(earlier)
                claim = stack.enter_context(self.runner.claim(record.id))
                self._create(record, lock, earlier)
            self.data(record, earlier)
            plan = self.target.plan(self.layout(record.id, python))
            self.stamp(record)
            record.state = "starting"
            self.store.save(record)
            self.progress.run = record
            self.runner.start(record, plan, python, claim)
        return record

    def image(self) -> tuple[Lock, Path]:
        """On this machine, what a job runs in is a Python environment."""
        with self.progress.stage("image", "building the Python environment") as stage:
            source = BundleSource.of(self.target.environment)
            lock = lock_for(self.job, this_platform(), source)
            pins = lock.platforms[this_platform()]
            stage.skipped = is_built(pins)
            python = python_for(pins, source)
            stage.detail = f"Python {lock.wanted.python} with {len(pins.packages)} packages"
        return lock, python

    def data(self, record: Record, earlier: Record | None) -> None:
        with self.progress.stage("data", ", ".join(self.job.staged_inputs)) as stage:
            if staging.is_needed(self.target, earlier):
                site = staging.Site.here(self.store.folder(record.id))
                staging.stage_data(self.target, earlier, site, stage, self.progress)
            else:
                stage.skip("tables are read in place" if self.job.reads_tables else "no inputs")

    def layout(self, run_id: str, python: Path = Path("python")) -> Layout:
        return self.runner.layout(run_id, self.job.replicas, python)

    def going(self) -> list[Record]:
        return self.store.going(self.request.fingerprint)

    def _create(self, record: Record, lock: Lock, earlier: Record | None) -> None:
        output = self.store.folder(record.id) / "output"
        source = self.store.folder(earlier.id) / "output" if earlier else output
        if source != output and (source.exists() or not (earlier and earlier.store_uri)):
            shutil.copytree(source, output, symlinks=True)
        record.image = f"python-env@sha256:{lock.platforms[this_platform()].digest()}"
        record.output_uri, record.output_dir = output.as_uri(), str(output)
        run_folder.fill(output.parent, self.job, lock)
        self.store.save(record)
