"""The options of plugins/action/trainops_relock.py, which does the work."""

DOCUMENTATION = """
module: trainops_relock
short_description: Take the environment's lock again on a host that has rebooted
description: The host's part of the lock ended with its SSH connection.
options:
  host: {type: str, required: true, description: The host's name in the inventory.}
"""
