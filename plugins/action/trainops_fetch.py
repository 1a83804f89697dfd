"""Fetch a file of secrets. The fetch module would leave it readable by others."""

from pathlib import Path
from typing import Any

from trainops.provision.plugin import Action, changed
from trainops.remote.ssh import Ssh, write_private


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        if self.is_check_mode:
            return changed([f"fetch {self.args['src']} to {self.args['dest']}"])
        ssh = Ssh.to(self.cluster.environment, self.args["host"])
        write_private(Path(self.args["dest"]), ssh.read(self.args["src"]))
        return {"changed": True}
