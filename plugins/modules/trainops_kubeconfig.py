"""The options of plugins/action/trainops_kubeconfig.py, which does the work."""

DOCUMENTATION = """
module: trainops_kubeconfig
short_description: Fetch the cluster's kubeconfig to the control machine
description: The copy gets mode 0600, and --diff never shows it.
options:
  host: {type: str, required: true, description: A control-plane node.}
"""
