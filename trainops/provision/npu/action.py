"""The base of the NPU action plugins."""

from functools import cached_property

from trainops.ascend.versions import VersionFile
from trainops.compatibility.table import table_of
from trainops.config.values import is_on
from trainops.provision import pinned
from trainops.provision.cards import CardAction
from trainops.provision.npu.catalog import Installer
from trainops.provision.npu.plan import NpuPlan, make_plan
from trainops.provision.npu.run_file import driver_version_file
from trainops.provision.npu.settings import NpuSettings, settings_of
from trainops.provision.npu.state import State, files_to_read
from trainops.provision.platforms import MACHINES


class NpuAction(CardAction):
    fact_name = "trainops_npu_plan"

    @cached_property
    def settings(self) -> NpuSettings:
        return settings_of(self.cluster, self.host)

    def current_plan(self) -> NpuPlan:
        settings, machine = self.settings, MACHINES[self.host_facts["platform"]["architecture"]]
        ports = ["ip"] if settings.npu_subnets else []
        ports += ["gateway", "netdetect"] if settings.npu_gateways else []
        raw = self.module("trainops_npu_state", files=files_to_read(machine), port_settings=ports)
        state = State(self.host, machine, raw["state"])
        table = table_of(self.cluster.environment)
        return make_plan(settings, state, self._engine(), self._read_driver, table)

    def _engine(self) -> str | None:
        variables = self.cluster.environment.inventory.resolve(self.host, ["docker_enabled"]).data
        if is_on(variables.get("docker_enabled")):
            return "docker"
        return "containerd" if self.host_facts.get("is_member") else None

    def _read_driver(self, installer: Installer) -> VersionFile | None:
        return driver_version_file(pinned.obtain(self.cluster, installer.file))
