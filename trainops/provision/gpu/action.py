"""The base of the GPU action plugins."""

from pathlib import Path

from trainops.compatibility.table import table_of
from trainops.config.bundle import Bundle
from trainops.errors import raise_on_errors
from trainops.provision.cards import CardAction
from trainops.provision.gpu import state, supplies
from trainops.provision.gpu.plan import GpuPlan
from trainops.provision.gpu.refusals import make_plan
from trainops.provision.gpu.settings import settings_of
from trainops.provision.platforms import Platform
from trainops_nvidia import probe, survey


class GpuAction(CardAction):
    fact_name = "gpu_plan"

    def current_plan(self) -> GpuPlan:
        raw = self.module(
            "trainops_gpu_state",
            files=list(state.FILES),
            programs=list(state.PROGRAMS),
            units=[state.PERSISTENCE, state.FABRIC_MANAGER],
            probe=[Path(probe.__file__).read_text(), str(survey.SECONDS)],
        )
        plan = make_plan(
            settings_of(self.cluster, self.host),
            state.State(self.host, raw["state"]),
            Platform(**self.host_facts["platform"]),
            table_of(self.cluster.environment),
        )
        self.dependencies(plan)
        return plan

    def dependencies(self, plan: GpuPlan) -> Path | None:
        """The bundle's repository for the packages that are due. Raise if it lacks that."""
        if not (plan.due and (bundle := Bundle.of(self.cluster))):
            return None
        need = supplies.dependencies(self.cluster, self.host, plan.platform)
        raise_on_errors(bundle.lacks([need]))
        return bundle.folder / need.path
