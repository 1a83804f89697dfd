"""The options of plugins/action/trainops_preview.py, which does the work."""

DOCUMENTATION = """
module: trainops_preview
short_description: Report changes that check mode cannot work out
description: >-
  For a task that needs something which an earlier task has only pretended to install. Check mode
  reports a change and --diff prints the lines. A real run does nothing.
options:
  changes: {type: list, elements: str, required: true, description: One line for each change.}
"""
