"""The options of plugins/action/trainops_probe.py, which does the work."""

DOCUMENTATION = """
module: trainops_probe
short_description: Check that Ansible can run on the hosts, and take the environment's lock
description: >-
  Names every host that cannot be reached or has no suitable Python. The lock is held until the
  playbook ends.
options:
  hosts: {type: list, elements: str, required: true, description: Names in the inventory.}
  oldest_python: {type: str, required: true, description: The oldest version to accept.}
"""
