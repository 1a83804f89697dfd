"""Set the fact `trainops_npu_plan` to what a host lacks, or refuse what is not allowed."""

from trainops.operations.card_plan import PlanAction
from trainops.provision.npu.action import NpuAction


class ActionModule(PlanAction, NpuAction):
    pass
