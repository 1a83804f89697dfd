"""Install those of gpu_packages that a host lacks."""

from typing import Any

from trainops.errors import StageError, listing
from trainops.provision import pinned
from trainops.provision.gpu.action import GpuAction
from trainops.provision.gpu.plan import GpuPlan


class ActionModule(GpuAction):
    def act(self) -> dict[str, Any]:
        # A job may have taken the cards while other hosts had their turn.
        plan = self.current_plan()
        if not plan.due or self.is_check_mode:
            return self.done(plan.changes)
        self.install(plan)
        result = self.done(plan.changes)
        if left := result["ansible_facts"][self.fact_name]["packages"]:
            problem = f"its package manager ended well, and did not {listing(left)}"
            raise StageError.at(self.host, problem, "Give each file in gpu_packages its own name.")
        return result

    def install(self, plan: GpuPlan) -> None:
        archive = self.dependencies(plan)
        self.module(
            "trainops_packages",
            names=[one.name for one in plan.due],
            files=[self.send(pinned.obtain(self.cluster, one.file)) for one in plan.due],
            replaces=plan.replaced,
            archive=archive and self.send(archive),
        )
