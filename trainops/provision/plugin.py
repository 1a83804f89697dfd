"""The base of our action plugins, through which playbooks reach this library."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from trainops.config.cluster import Cluster
from trainops.config.environment import environment_of
from trainops.config.inventory import Inventory, plain
from trainops.errors import TrainopsError
from trainops.tools import not_started


class ModuleFailed(Exception):
    pass


class Action(ActionBase):  # type: ignore[misc]
    def act(self) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self._variables = task_vars
        try:
            return {"changed": False, **super().run(tmp, task_vars), **self.act()}
        except ModuleFailed as failure:
            return dict(failure.args[0])
        except (TrainopsError, FileNotFoundError) as caught:
            error = caught if isinstance(caught, TrainopsError) else not_started(caught)
            if error is None:
                raise
            findings = [asdict(finding) for finding in error.findings]
            facts = {"findings": findings, "exit_status": error.exit_status}
            return {"failed": True, "msg": str(error), **facts}

    @cached_property
    def args(self) -> dict[str, Any]:
        return dict(plain(self._task.args))

    @property
    def is_check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @cached_property
    def cluster(self) -> Cluster:
        """As the running playbook sees it, -e and Vault passwords included."""
        return Cluster(environment_of(Inventory.of_playbook(self._task.get_variable_manager())))

    def module(self, name: str, **arguments: Any) -> dict[str, Any]:
        result = self._execute_module(name, arguments, task_vars=self._variables)
        if result.get("failed"):
            raise ModuleFailed(result)
        return dict(plain(result))

    def send(self, file: Path) -> str:
        """Copy a file to the host for as long as the task lasts, and return its path there."""
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        return str(self._transfer_file(str(file), f"{folder.rstrip('/')}/{file.name}"))

    @contextmanager
    def unlogged(self) -> Iterator[None]:
        """`no_log` for what a module sends back. On the task, it would hide errors too."""
        context = self._connection._play_context
        before, context.no_log = context.no_log, True
        try:
            yield
        finally:
            context.no_log = before
