"""The options of plugins/action/trainops_fetch.py, which does the work."""

DOCUMENTATION = """
module: trainops_fetch
short_description: Copy a file of secrets to the control machine
description: The copy gets mode 0600. ansible.builtin.fetch would leave it readable by others.
options:
  host: {type: str, required: true, description: The host's name in the inventory.}
  src: {type: str, required: true, description: The file on the host.}
  dest: {type: str, required: true, description: The file on the control machine.}
"""
