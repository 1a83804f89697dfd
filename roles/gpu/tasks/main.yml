---
- name: Ensure that the inventory has given the group to trainops
  ansible.builtin.assert:
    that: inventory_hostname in trainops.gpu
    fail_msg: Set gpu_packages for the group gpu. If the hosts have their drivers and toolkit, set it to [].
    quiet: true

- name: Check the packages and the device plugin  # noqa: run-once[task]
  trainops_gpu_supplies:
    hosts: "{{ ansible_play_hosts | map('extract', hostvars, 'trainops_host') }}"
  run_once: true

- name: Compare the host with the inventory
  trainops_gpu_plan:

# A run in the cluster is moved instead.
- name: Ensure that a reboot would end no run over SSH
  trainops_runs: {runner: ssh, ended_by: a reboot}
  when: gpu_allow_reboot | bool and gpu_plan.will_reboot
