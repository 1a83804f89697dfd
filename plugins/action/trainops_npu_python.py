"""Give a host's Python what CANN's modules import, and the TensorFlow adapter's wheels."""

from typing import Any

from trainops.provision import pinned
from trainops.provision.common_io import obtain_packages
from trainops.provision.npu import python_packages
from trainops.provision.npu.action import NpuAction
from trainops.provision.plugin import changed


class ActionModule(NpuAction):
    def act(self) -> dict[str, Any]:
        plan, settings = self.current_plan(), self.settings
        if not self.is_check_mode:
            need = python_packages.need(settings, plan.state.machine)
            files = [obtain_packages(self.cluster, need)]
            files += [pinned.obtain(self.cluster, adapter.file) for adapter in plan.adapters]
            self.module(
                "trainops_npu_python",
                python=settings.interpreter,
                version=settings.npu_python_version,
                receipt=plan.python_receipt,
                archives=[self.send(file) for file in files],
            )
        names = [*settings.npu_python_packages, *(adapter.name for adapter in plan.adapters)]
        return changed([f"{settings.interpreter}: {' '.join(names)}"])
