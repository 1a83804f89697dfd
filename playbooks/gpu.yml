---
# Bare hosts with NVIDIA cards, to hosts that train. docs/operate/nvidia-setup.md is the manual.
- name: Preflight
  ansible.builtin.import_playbook: preflight.yml
  vars: {preflight_parts: [trainers]}

- name: Work out what each GPU host lacks, and refuse what is not allowed
  hosts: gpu:!retired
  become: true
  any_errors_fatal: true
  roles:
    - {role: gpu, tags: [always]}

- name: Prepare the hosts for the hosts runner
  ansible.builtin.import_playbook: trainers.yml

- name: Give new hosts their packages
  hosts: gpu:!retired
  become: true
  any_errors_fatal: true
  roles:
    - {role: gpu_driver, tags: [gpu_driver]}

- name: Upgrade and reboot, one host at a time
  hosts: gpu:!retired
  become: true
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Bring the driver into service
      ansible.builtin.import_role: {name: gpu_driver, tasks_from: alone}
      tags: [gpu_driver]

- name: Let containers use the cards
  hosts: gpu:!retired
  become: true
  any_errors_fatal: true
  roles:
    - {role: gpu_runtime, tags: [gpu_runtime]}

- name: Add what the workspace wants
  ansible.builtin.import_playbook: extra.yml
