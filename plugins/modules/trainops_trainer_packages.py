"""The options of plugins/action/trainops_trainer_packages.py, which does the work."""

DOCUMENTATION = """
module: trainops_trainer_packages
short_description: Install the system packages that a trainer lacks
description: >-
  Takes them from the bundle if there is one. Updates has_docker in the fact trainops_host.
options:
  with_docker: {type: bool, required: true, description: Whether the packages include Docker.}
  this: {type: dict, description: Used in place of the fact trainops_host.}
"""
