"""The options of plugins/action/trainops_npu_plugin.py, which does the work."""

DOCUMENTATION = """
module: trainops_npu_plugin
short_description: Apply the Ascend device plugin
description: >-
  Applies each manifest that the hosts name in npu_device_plugin, with kubectl on the control
  machine.
options:
  hosts:
    type: list
    elements: str
    required: true
    description: NPU hosts that are nodes of the cluster.
"""
