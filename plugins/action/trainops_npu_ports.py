"""Give a host's cards their addresses from the subnet plan."""

from typing import Any

from trainops.provision.npu.action import NpuAction


class ActionModule(NpuAction):
    def act(self) -> dict[str, Any]:
        calls = self.current_plan().addressing.calls
        if calls and not self.is_check_mode:
            self.module("trainops_npu_ports", calls=calls)
        return self.done([" ".join(["hccn_tool", *words]) for words in calls])
