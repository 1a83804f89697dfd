---
argument_specs:
  main:
    short_description: What npu.yml and gpu.yml do alike. It labels nodes, and reboots a host without ending a run
    description: The roles that use it pass its variables.
    options: {}
