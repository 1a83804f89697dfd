"""The options of plugins/action/trainops_train.py, which does the work."""

DOCUMENTATION = """
module: trainops_train
short_description: Train the job, and wait for its model
description: >-
  Does what `invoke deploy` does, for the job in trainops_job. Returns the run's record as `run`,
  and fails unless the run succeeds. Check mode runs only the preflight checks.
options:
  name:
    type: str
    description: The run's name, as in --name.
  set:
    type: list
    elements: str
    default: []
    description: KEY=VALUE pairs, as in --set.
  param:
    type: list
    elements: str
    default: []
    description: NAME=VALUE pairs, as in --param.
"""
