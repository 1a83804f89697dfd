"""Runners start, observe and stop a plan. They know nothing of frameworks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from trainops.config.environment import Environment
from trainops.config.pool import Pool
from trainops.runs.record import Record
from trainops.runs.store import Store


class Runner(Protocol):
    environment: Environment

    @property
    def store(self) -> Store: ...

    def observe(self, record: Record, with_logs: bool = False) -> Record:
        """The run as it is now. `with_logs` also brings its logs into the store's folder."""

    def stop(self, record: Record) -> Record: ...

    def mend(self, record: Record) -> Record:
        """Start a run whose `deploy` died between recording it and starting it."""

    def remote_folder(self, record: Record) -> str | None:
        """The run's folder as `ask` sees it. None if the store's folder is the run's own."""

    def ask(self, record: Record, do: str, **request: object) -> dict[str, Any]:
        """A request to the agent beside a remote folder."""

    def code(self, record: Record) -> Path:
        """The job as it was deployed, on this machine."""

    def collect(self, record: Record) -> Record:
        """With its output on this machine."""


@contextmanager
def open_runner(environment: Environment, kind: str | None = None) -> Iterator[Runner]:
    """The environment's own, unless `kind` names the other."""
    if (kind or environment.settings.trainops_runner) == "kubernetes":
        from trainops.runners.kubernetes.runner import KubernetesRunner

        with KubernetesRunner(environment) as runner:
            yield runner
    elif environment.settings.trainops_work_dir or not Pool(environment).is_this_machine:
        from trainops.runners.ssh.runner import SshRunner

        with SshRunner(environment) as over_ssh:
            yield over_ssh
    else:
        from trainops.runners.local.runner import LocalRunner

        yield LocalRunner(environment)
