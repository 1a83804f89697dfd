"""The options of plugins/action/trainops_inventory.py, which does the work."""

DOCUMENTATION = """
module: trainops_inventory
short_description: Check the inventory and the bundle
description: >-
  Fails on their errors, warns of misspelt groups and role variables, and sets the fact `trainops`.
"""
