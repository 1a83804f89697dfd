"""The options of plugins/action/trainops_npu_supplies.py, which does the work."""

DOCUMENTATION = """
module: trainops_npu_supplies
short_description: Check the Ascend installers and the subnet plan
description: Checks checksums and overlapping addresses once for all hosts, before any is changed.
options:
  hosts:
    type: list
    elements: dict
    required: true
    description: The fact trainops_host of each NPU host.
"""
