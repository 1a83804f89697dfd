"""The options of plugins/action/trainops_gpu_install.py, which does the work."""

DOCUMENTATION = """
module: trainops_gpu_install
short_description: Install those of gpu_packages that a host lacks
description: >-
  Plans again, and installs them in one transaction. What they depend on comes from the bundle, or
  else from the host's mirrors. It removes only packages that it installed for an earlier driver.
options: {}
"""
