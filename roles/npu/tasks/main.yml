---
- name: Check the installers and the subnet plan  # noqa: run-once[task]
  trainops_npu_supplies:
    hosts: "{{ ansible_play_hosts | map('extract', hostvars, 'trainops_host') }}"
  run_once: true

- name: Compare the host with the inventory
  trainops_npu_plan:
