"""Run a command that changes the host. Check mode reports it, where Ansible's own would skip it."""

import shlex
from pathlib import Path
from typing import Any

from trainops.provision.plugin import Action, changed


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        argv = shown = self.args["argv"]
        if script := self.args["script"]:
            shown = [script, *argv]
            file = Path(self._find_needle("files", script))
            argv = ["sh", script if self.is_check_mode else self.send(file), *argv]
        conditions = {key: self.args[key] for key in ("creates", "removes") if self.args[key]}
        result = self.module("ansible.legacy.command", argv=argv, **conditions)
        if result.pop("skipped", False) or result["changed"]:
            return result | changed([f"run: {shlex.join(shown)}"])
        return result
