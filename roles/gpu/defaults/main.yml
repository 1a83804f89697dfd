---
gpu_packages: []
gpu_build_tools: true
gpu_modules_are_signed: false

gpu_allow_upgrade: false
gpu_allow_reboot: false

gpu_persistence: true
