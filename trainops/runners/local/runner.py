"""The `hosts` runner: a job's replicas as processes on this machine.

A run is alive while some process holds the lock on its `alive` file: first `deploy`, then the
keeper and the supervisors, which inherit it. Unlike a pid, that cannot outlast a crash or a reboot.
"""

import fcntl
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from trainops import paths
from trainops.config.environment import Environment
from trainops.plan import Layout, Plan
from trainops.remote.ports import free_ports
from trainops.runs.record import Record, now
from trainops.runs.refresh import apply_progress, apply_verdict, end_without_verdict
from trainops.runs.secrets import secret_files, secret_variables
from trainops.runs.services import with_ports
from trainops.runs.store import Store
from trainops_supervisor import agent, folder, tree

NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "TF_CONFIG")


class LocalRunner:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.store = Store(paths.home() / environment.name)

    @contextmanager
    def claim(self, run_id: str) -> Iterator[IO[bytes]]:
        """Make the run count as alive. Call it with the store locked."""
        self.store.folder(run_id).mkdir(parents=True, exist_ok=True)
        with (self.store.folder(run_id) / "alive").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield file

    def layout(self, run_id: str, replicas: Mapping[str, int], python: Path) -> Layout:
        run_dir = self.store.folder(run_id)
        ports = iter(free_ports(sum(replicas.values())))
        return Layout(
            run_id=run_id,
            python=str(python),
            code_dir=str(run_dir / "code"),
            data_dir=str(run_dir / "data"),
            output_dir=str(run_dir / "output"),
            addresses={
                role: [f"127.0.0.1:{next(ports)}" for _ in range(count)]
                for role, count in replicas.items()
            },
        )

    def start(self, record: Record, plan: Plan, python: Path, claim: IO[bytes]) -> None:
        launch = self.store.launch(record)
        environment, services = with_ports(self.environment)
        private = Path(os.environ.get("XDG_RUNTIME_DIR") or "/dev/shm")
        if not os.access(private, os.W_OK):
            private = Path(tempfile.gettempdir())
        secrets_dir = str(private / f"trainops-{secrets.token_hex(8)}")
        variables = {
            "PYTHONPATH": f"{launch.run_dir}/runtime",
            "PYTHONNOUSERSITE": "1",
            "PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            **secret_variables(environment, secrets_dir),
        }
        plan = replace(
            plan,
            env=variables | plan.env,
            grace_seconds=environment.settings.trainops_grace,
            latest=str(self.store.latest(record.job)),
            about={"id": record.id, "job": record.job, "env": record.env},
        )
        folder.write(launch.plan, plan.as_json() | {"secrets_dir": secrets_dir})
        request = {
            "run_dir": launch.run_dir,
            "launch": launch.number,
            "replicas": [replica.name for replica in plan.replicas],
            "services": services,
            "secrets_dir": secrets_dir,
            "secret_files": secret_files(environment),
            "pass_fds": [claim.fileno()],
        }
        Path(launch.logs).mkdir(exist_ok=True)
        with Path(launch.log("supervisor")).open("ab") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-m", "trainops_supervisor.keeper"],
                cwd=f"{launch.run_dir}/runtime",
                env=self._inherited() | {tree.MARK: launch.run_dir},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[claim.fileno()],
                start_new_session=True,
            )
        assert keeper.stdin is not None
        with keeper.stdin:
            keeper.stdin.write(json.dumps(request).encode())

    def observe(self, record: Record, with_logs: bool = False) -> Record:
        """The run as it is now. It is final only when none of its processes is left."""
        if record.is_final:
            return record
        with self.store.locked():
            record = self.store.load(record.id)
            if self._is_alive(record):
                apply_progress(record, self.store.launch(record))
            elif not record.is_final:
                self._settle(record)
        return record

    def stop(self, record: Record) -> Record:
        if not (record := self.observe(record)).is_final:
            folder.write(self.store.launch(record).stop, {"at": now().isoformat()})
        patience = time.monotonic() + self.environment.settings.trainops_grace + 15
        while not (record := self.observe(record)).is_final:
            if time.monotonic() > patience and not record.is_uploading:
                self._sweep(record)
            time.sleep(0.05)
        return record

    def mend(self, record: Record) -> Record:
        """Here, a run whose deploy has died is no longer pending."""
        return record

    def remote_folder(self, record: Record) -> str | None:
        return None

    def ask(self, record: Record, do: str, **request: object) -> dict[str, Any]:
        return dict(getattr(agent, do)(request))

    def code(self, record: Record) -> Path:
        return self.store.folder(record.id) / "code"

    def collect(self, record: Record) -> Record:
        return record

    def _inherited(self) -> dict[str, str]:
        hidden = self.environment.secrets
        return {
            name: value
            for name, value in os.environ.items()
            if name not in NOT_INHERITED and value not in hidden
        }

    def _is_alive(self, record: Record) -> bool:
        try:
            with self.claim(record.id):
                return False
        except BlockingIOError:
            return True

    def _sweep(self, record: Record) -> None:
        """What a keeper that was killed could not clear away."""
        launch = self.store.launch(record)
        tree.kill_all(lambda: tree.marked(tree.MARK, launch.run_dir))
        if plan := folder.read(launch.plan):
            shutil.rmtree(plan["secrets_dir"], ignore_errors=True)

    def _settle(self, record: Record) -> None:
        launch = self.store.launch(record)
        self._sweep(record)
        apply_progress(record, launch)
        if not apply_verdict(record, launch):
            end_without_verdict(record, launch)
        self.store.save(record)
