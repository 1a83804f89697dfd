"""Launches a run as processes on this machine."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import IO

from trainops.accelerators import with_cards_hidden
from trainops.accelerators.api import Policy
from trainops.errors import InputError
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import Lock, this_platform
from trainops.images.python_env import is_built, lock_for, python_for
from trainops.plan import LOOPBACK, Layout, Plan
from trainops.progress import Progress, Stage
from trainops.remote.ports import free_ports
from trainops.runners import run_folder, run_services, staging
from trainops.runners.api import Launcher, Options, Runner
from trainops.runs.record import Record
from trainops.runs.secrets import secret_files, secret_variables
from trainops.target import Target
from trainops_supervisor import agent, claims, folder, tree

NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "TF_CONFIG")


class LocalLauncher(Launcher):
    _lock: Lock
    _python = Path("python")

    def __init__(
        self, runner: Runner, target: Target, progress: Progress, options: Options
    ) -> None:
        if options.image:
            raise InputError.at("--image", "this environment runs no images", "Leave it out.")
        super().__init__(runner, target, progress, options)
        self.store = runner.store
        self.policy = Policy.of(target.job, target.environment)
        self.locks: list[IO[bytes]] = []
        """What the run holds for as long as it lives: its `alive` file, and its cards."""

    def prepare_image(self, record: Record, stage: Stage) -> None:
        if self.policy.reserves_gpus and not self.locks and shutil.which("nvidia-smi"):
            self.progress.note("The job asks for no GPU. For one, add `resources: {gpu: 1}`.")
        stage.tell("building the Python environment")
        source = BundleSource.of(self.target.environment)
        self._lock = lock_for(self.job, this_platform(), source)
        pins = self._lock.platforms[this_platform()]
        stage.skipped = is_built(pins)
        self._python = python_for(pins, source, str(self.store.folder(record.id)))
        stage.tell(f"Python {self._lock.wanted.python} with {pins.count} packages")
        record.image = f"python-env@sha256:{pins.digest()}"

    def claim(self, record: Record) -> None:
        run_dir, resume_from = self.store.folder(record.id), self.options.resume_from
        alive = os.fdopen(claims.hold(str(run_dir / "alive")), "rb")
        self.locks.append(self.runner.cleanup.enter_context(alive))
        output = run_dir / "output"
        if resume_from and resume_from.id != record.id:
            agent.copy_folder(str(self.store.folder(resume_from.id) / "output"), str(output))
        record.output_uri, record.output_dir = output.as_uri(), str(output)
        run_folder.populate(run_dir, self.job, self._lock)

    def stage_data(self, record: Record, stage: Stage) -> None:
        if staging.is_needed(self.target, self.options.resume_from):
            here = staging.Destination.here(self.store.folder(record.id))
            staging.stage_data(self.target, self.options.resume_from, here, stage, self.progress)
        else:
            stage.skip("tables are read in place" if self.job.reads_tables else "no inputs")

    def plan(self, run_id: str) -> Plan:
        ports = iter(free_ports(sum(self.job.replicas.values())))
        addresses = {
            role: [f"127.0.0.1:{next(ports)}" for _ in range(count)]
            for role, count in self.job.replicas.items()
        }
        code, data, output = (
            f"{self.store.folder(run_id)}/{n}" for n in ("code", "data", "output")
        )
        plan = self.target.plan(Layout(run_id, str(self._python), code, data, output, addresses))
        return with_cards_hidden(plan, self.policy)

    def submit(self, record: Record, plan: Plan) -> Record:
        record.state = "starting"
        self.store.save(record)
        self.progress.run = record
        try:
            self._start_keeper(record, plan)
        finally:  # The keeper has inherited them.
            for lock in self.locks:
                lock.close()
        return record

    def _start_keeper(self, record: Record, plan: Plan) -> None:
        launch = self.store.launch(record)
        pins = self._lock.platforms[this_platform()]
        environment, services = run_services.for_run(self.target, pins)
        private = Path(os.environ.get("XDG_RUNTIME_DIR") or "/dev/shm")
        if not os.access(private, os.W_OK):
            private = Path(tempfile.gettempdir())
        secrets_dir = str(private / f"trainops-{secrets.token_hex(8)}")
        variables = {
            "PYTHONPATH": f"{launch.run_dir}/runtime",
            "PYTHONNOUSERSITE": "1",
            "PATH": f"{self._python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            **secret_variables(environment, secrets_dir),
        }
        latest, root = str(self.store.latest(record.job)), str(self.store.root)
        plan = replace(plan, env=variables | plan.env, latest=latest, models_dir=root)
        plan = replace(plan, channel=LOOPBACK if len(plan.replicas) > 1 else None)
        folder.write(launch.plan, plan.as_json() | {"secrets_dir": secrets_dir})
        hidden = self.target.environment.secrets
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in NOT_INHERITED and value not in hidden
        }
        # A secret within a longer value, such as a proxy's address, does reach the job.
        within = [text for text in hidden if any(text in value for value in inherited.values())]
        held = [lock.fileno() for lock in self.locks]
        request = {
            "run_dir": launch.run_dir,
            "launch": launch.number,
            "replicas": [replica.name for replica in plan.replicas],
            "services": services,
            "secrets_dir": secrets_dir,
            "secret_files": secret_files(environment, also_hidden=within),
            "pass_fds": held,
        }
        Path(launch.logs).mkdir(exist_ok=True)
        with Path(launch.log("supervisor")).open("ab") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-m", "trainops_supervisor.keeper"],
                cwd=f"{launch.run_dir}/runtime",
                env=inherited | {tree.MARK: launch.run_dir},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=held,
                start_new_session=True,
            )
        assert keeper.stdin is not None
        with keeper.stdin:
            keeper.stdin.write(json.dumps(request).encode())
