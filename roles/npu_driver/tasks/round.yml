---
- name: Ensure that the firmware and the driver are the listed ones
  trainops_npu_install:
    part: hardware
  when: trainops_npu_plan.hardware | length > 0

- name: Reboot, as an installer has asked
  when: trainops_npu_plan.awaiting_reboot | length > 0
  block:
    - name: Ensure that a reboot is allowed, and that the cards are still idle
      trainops_npu_plan:
        rebooting: true

    - name: Reboot without ending a run
      ansible.builtin.import_role: {name: card_node, tasks_from: reboot}
      vars: {card_node_reboot_timeout: "{{ npu_driver_reboot_timeout }}"}

    # This comes last: its new trainops_npu_plan turns the block's condition false.
    - name: Wait until the cards work
      trainops_npu_plan:
        wait_seconds: "{{ npu_driver_start_timeout }}"
      when: not ansible_check_mode
