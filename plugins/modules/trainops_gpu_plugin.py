"""The options of plugins/action/trainops_gpu_plugin.py, which does the work."""

DOCUMENTATION = """
module: trainops_gpu_plugin
short_description: Apply the RuntimeClass nvidia and the device plugin
description: >-
  Pushes the image of gpu_device_plugin to the registry, and applies its DaemonSet, from the control
  machine. A RuntimeClass of that name is left as it is.
options:
  hosts:
    type: list
    elements: dict
    required: true
    description: The fact trainops_host of each NVIDIA host that is a node of the cluster.
"""
