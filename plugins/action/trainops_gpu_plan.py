"""Set the fact `gpu_plan` to what a host lacks, or refuse what is not allowed."""

from trainops.operations.card_plan import PlanAction
from trainops.provision.gpu.action import GpuAction


class ActionModule(PlanAction, GpuAction):
    pass
