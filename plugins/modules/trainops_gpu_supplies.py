"""The options of plugins/action/trainops_gpu_supplies.py, which does the work."""

DOCUMENTATION = """
module: trainops_gpu_supplies
short_description: Check the files that the inventory gives NVIDIA hosts
description: Checks their names and checksums, and the device plugin's image. Changes nothing.
options:
  hosts: {type: list, elements: dict, required: true, description: Each host's fact trainops_host.}
"""
