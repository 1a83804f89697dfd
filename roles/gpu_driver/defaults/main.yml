---
gpu_driver_reboot_timeout: 1800
gpu_driver_start_timeout: 300
