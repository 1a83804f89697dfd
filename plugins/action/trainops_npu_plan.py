"""Set the fact `trainops_npu_plan` to what a host lacks, or refuse what is not allowed."""

import time
from typing import Any

from trainops.errors import StageError
from trainops.provision.npu.action import NpuAction
from trainops.provision.plugin import fact, warned


class ActionModule(NpuAction):
    def act(self) -> dict[str, Any]:
        plan = self.current_plan()
        if self.args["rebooting"]:
            plan.refuse_unallowed_reboot()
        if self.args["wait_seconds"] is not None:
            deadline = time.monotonic() + self.args["wait_seconds"]
            while plan.state.health_findings and time.monotonic() < deadline:
                time.sleep(3)
                plan = self.current_plan()
            if plan.state.health_findings:
                raise StageError(*plan.state.health_findings)
        return fact("trainops_npu_plan", plan.for_roles()) | warned(plan.warnings)
