"""Set sysctls with ansible.posix.sysctl, and show the old and new values, which it does not."""

from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS_FALSE, BOOLEANS_TRUE

from trainops.provision.diffs import as_diff, differences
from trainops.provision.plugin import Action, changed


def normalised(value: object) -> str:
    """The value as ansible.posix.sysctl writes it, with single spaces between its words."""
    text = " ".join(str(value).split())
    if text.lower() in BOOLEANS_TRUE:
        return "1"
    return "0" if text.lower() in BOOLEANS_FALSE else text


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        path, values = self.args["path"], self.args["values"]
        wanted = {name: normalised(value) for name, value in values.items()}
        found = self.module("trainops_sysctl", names=list(values), path=path)
        diffs, stale = [], set()
        for title, present in ((path, found["saved"]), ("the running kernel", found["live"])):
            old = {name: normalised(value) for name, value in present.items()}
            if different := list(differences(old, wanted)):
                diffs.append(as_diff(title, different))
                stale |= {difference.name for difference in different}
        for name, value in values.items():
            if name in stale and not self.is_check_mode:
                options = {"sysctl_file": path, "sysctl_set": True, "reload": False}
                self.module("ansible.posix.sysctl", name=name, value=str(value), **options)
        return changed([], *diffs)
