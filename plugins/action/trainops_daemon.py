"""Merge settings into a daemon's configuration file, and restart it only if that changed."""

import re
from typing import Any

from trainops.provision.diffs import as_diff
from trainops.provision.merging import merge_into
from trainops.provision.plugin import Action, changed


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        service, path = self.args["service"], self.args["path"]
        daemon = {key: self.args[key] for key in ("service", "path", "validate", "mode")}
        with self.unlogged():  # The file may hold passwords, ours or anybody's.
            found = self.module("trainops_daemon", **daemon)
        merged = merge_into(path, found["text"], self.args["merge"], self.args["unless_set"])

        diffs, steps = [], []
        if merged.changes:
            diffs.append(as_diff(path, merged.changes, self.cluster.environment.secrets))
            if re.search(r"^\s*#", found["text"], re.MULTILINE):
                steps.append(f"drop the comments of {path}")
        if not found["is_enabled"]:
            steps.append(f"enable {service}")
        if merged.changes or found["was_interrupted"] or not found["is_active"]:
            steps.append(f"{'restart' if found['is_active'] else 'start'} {service}")
            self.module("trainops_daemon", content=merged.text, **daemon)
        elif not found["is_enabled"]:
            self.module("trainops_daemon", enable=True, **daemon)
        return changed(steps, *diffs)
