---
argument_specs:
  main:
    short_description: The packages, their holds and their services, as the role gpu has planned
    options:
      gpu_driver_reboot_timeout:
        type: int
        description: Seconds for a host to come back from a reboot.
      gpu_driver_start_timeout:
        type: int
        description: Seconds for its cards to work after that.
