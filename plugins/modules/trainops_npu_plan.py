"""The options of plugins/action/trainops_npu_plan.py, which does the work."""

DOCUMENTATION = """
module: trainops_npu_plan
short_description: Compare an NPU host with the inventory
description: >-
  Sets the fact trainops_npu_plan, or fails if the inventory does not allow what is needed. Changes
  nothing.
options:
  rebooting: {type: bool, default: false, description: Fail unless npu_allow_reboot is true.}
  wait_seconds:
    type: int
    aliases: [patience]
    description: Fail unless the cards work within this time.
  this: {type: dict, description: Used in place of the fact trainops_host.}
"""
