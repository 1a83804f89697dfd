"""The plugins trainops_npu_plan and trainops_gpu_plan: set the plan's fact, or refuse."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from trainops.errors import Finding, InputError, StageError, TrainopsError
from trainops.operations import interruption
from trainops.provision.cards import IN_USE, CardAction
from trainops.provision.plugin import fact, warned


class PlanAction(CardAction):
    def act(self) -> dict[str, Any]:
        try:
            plan = self.current_plan()
        except InputError as error:
            raise InputError(*map(self._with_runs, error.findings)) from error
        if self.args["rebooting"]:
            plan.refuse_unallowed_reboot()
        if self.args["wait_seconds"] is not None:
            deadline = time.monotonic() + self.args["wait_seconds"]
            while plan.state.health_findings and time.monotonic() < deadline:
                time.sleep(3)
                plan = self.current_plan()
            if plan.state.health_findings:
                raise StageError(*plan.state.health_findings)
        return fact(self.fact_name, plan.for_roles()) | warned(plan.warnings)

    def _with_runs(self, finding: Finding) -> Finding:
        """The host names only the processes that hold its cards. Add whose runs are there."""
        if not finding.problem.startswith(IN_USE):
            return finding
        runs = interruption.over_ssh(self.cluster, self.host)
        if self.host_facts.get("is_member"):
            with suppress(TrainopsError):
                runs += interruption.in_cluster(self.cluster, [self.host])
        if not runs:
            return finding
        return replace(
            finding,
            problem=f"{finding.problem}. It has {interruption.named(runs)}",
            remedy=f"`invoke drain {self.host}` frees it for the work. {finding.remedy}",
        )
