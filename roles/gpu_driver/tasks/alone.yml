---
- name: Upgrade
  ansible.builtin.include_tasks:
    file: install.yml
    apply: {tags: [gpu_driver]}
  when: gpu_plan.is_disruptive

# In check mode the driver is still the old one, so the plan foresees the reboot.
- name: Reboot, so that the new driver gets the cards
  when: gpu_plan.awaiting_reboot | length > 0 or (ansible_check_mode and gpu_plan.will_reboot and gpu_allow_reboot | default(false) | bool)
  block:
    - name: Ensure that a reboot is allowed, and that the cards are still idle
      trainops_gpu_plan:
        rebooting: true

    - name: Reboot without ending a run
      ansible.builtin.import_role: {name: card_node, tasks_from: reboot}
      vars: {card_node_reboot_timeout: "{{ gpu_driver_reboot_timeout }}"}

    # This comes last: its new gpu_plan turns the block's condition false.
    - name: Wait until the cards work
      trainops_gpu_plan:
        wait_seconds: "{{ gpu_driver_start_timeout }}"
      when: not ansible_check_mode

- name: Ensure that the driver works, before the next host is touched
  trainops_gpu_plan:
    wait_seconds: 0
  when: not (gpu_plan.is_well or ansible_check_mode)

- name: Put a drained node back
  ansible.builtin.import_role: {name: card_node, tasks_from: back_in_service}
