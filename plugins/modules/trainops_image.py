"""The options of plugins/action/trainops_image.py, which does the work."""

DOCUMENTATION = """
module: trainops_image
short_description: Build the job's image and push it
description: >-
  Does what `invoke push` does, for the job in trainops_job. Returns the image's reference as
  `image`. Check mode only asks the registry whether it has the image.
"""
