"""The base class of the action plugins, through which playbooks call this library."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible.parsing.plugin_docs import read_docstring
from ansible.plugins.action import ActionBase

from trainops.config.cluster import Cluster
from trainops.config.environment import FACT_ALIASES, Environment, environment_of
from trainops.config.inventory import Inventory, plain
from trainops.errors import Finding, TrainopsError
from trainops.remote.kubeconfig import as_admin
from trainops.tools import not_started


class ModuleFailed(Exception):
    """Carries a module's result, which becomes the task's."""


class Action(ActionBase):  # type: ignore[misc]
    """Checks a task's arguments, calls `act`, and reports its errors as the task's failure."""

    args: dict[str, Any]

    def act(self) -> dict[str, Any]:
        """Do the task's work, and return its result."""
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self._variables = task_vars or {}
        self.args = self._checked_arguments()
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

    def _checked_arguments(self) -> dict[str, Any]:
        """Check against the options that `ansible-doc` shows, and fill in their defaults.

        Ansible keeps an action's DOCUMENTATION in the module file of the same name.
        """
        file = self._shared_loader_obj.module_loader.find_plugin(self._load_name)
        if not (documentation := file and read_docstring(file)["doc"]):
            return dict(plain(self._task.args))  # A workspace's own plugin may have none.
        options = plain(documentation.get("options", {}))
        return dict(plain(self.validate_argument_spec(options)[1]))

    @cached_property
    def host_facts(self) -> dict[str, Any]:
        """The fact `trainops_host`, unless the task passes its own as `this`."""
        return dict(self.args.get("this") or plain(self._variables["trainops_host"]))

    @property
    def is_check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def host_name(self) -> str:
        return str(self._variables["inventory_hostname"])

    @property
    def down(self) -> list[str]:
        """The hosts that a deploy has found dead, and that no task may wait for."""
        return list(plain(self._variables.get("preflight_down", [])))

    @cached_property
    def environment(self) -> Environment:
        """The environment as the running playbook sees it, with -e and Vault passwords."""
        return environment_of(Inventory.of_playbook(self._task.get_variable_manager()))

    @cached_property
    def cluster(self) -> Cluster:
        return as_admin(Cluster(self.environment))

    def module(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        """Run a module on the host. If it fails, so does the task."""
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
        """Keep modules' results out of the log. The task's `no_log` would hide errors too."""
        context = self._connection._play_context
        before, context.no_log = context.no_log, True
        try:
            yield
        finally:
            context.no_log = before


def fact(name: str, value: dict[str, Any]) -> dict[str, Any]:
    """The part of a result that sets a fact, also under its older name."""
    return {"ansible_facts": {name: value, FACT_ALIASES.get(name, name): value}}


def changed(lines: Sequence[str], *diffs: dict[str, str]) -> dict[str, Any]:
    """A result for --diff: the before-and-after `diffs`, then one line for each other change."""
    described = [{"prepared": "".join(f"{line}\n" for line in lines)}] if lines else []
    return {"changed": bool(diffs or lines), "diff": [*diffs, *described]}


def warned(findings: Sequence[Finding]) -> dict[str, Any]:
    """The part of a result that warns, both in Ansible's output and in that of `deploy`."""
    return {
        "warnings": [f"{one.where}: {one.problem}. {one.remedy}" for one in findings],
        "findings": [asdict(one) for one in findings],
    }
