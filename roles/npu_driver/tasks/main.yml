---
# `invoke verify` takes this folder as the sign that npu.yml has run.
- name: Ensure that the installers' results have a folder
  ansible.builtin.file:
    path: /var/lib/trainops/npu
    state: directory
    mode: "0755"

- name: Create the driver's account
  when: not trainops_npu_plan.has_account
  block:
    - name: Ensure that the group HwHiAiUser exists
      ansible.builtin.group:
        name: HwHiAiUser

    - name: Ensure that the user HwHiAiUser exists
      ansible.builtin.user:
        name: HwHiAiUser
        group: HwHiAiUser
        home: /home/HwHiAiUser
        shell: /bin/bash

- name: Ensure that the SSH user may open the cards
  trainops_user_group:
    host: "{{ inventory_hostname }}"
    user: "{{ trainops_host.trainer.user }}"
    group: HwHiAiUser

- name: Ensure that the driver and the firmware are installed
  trainops_npu_install:
    part: hardware
  when: trainops_npu_plan.hardware | length > 0 and not trainops_npu_plan.is_disruptive
