"""The options of plugins/action/trainops_gpu_plan.py, which does the work."""

DOCUMENTATION = """
module: trainops_gpu_plan
short_description: Compare an NVIDIA host with the inventory
description: >-
  Sets the fact gpu_plan, or fails if the inventory does not allow what is needed. Changes nothing.
options:
  rebooting: {type: bool, default: false, description: Fail unless gpu_allow_reboot is true.}
  wait_seconds: {type: int, description: Fail unless the cards work within this time.}
"""
