---
# A first driver that asks for a reboot leaves the firmware, and its reboot, to a second round.
- name: Install and reboot
  ansible.builtin.include_tasks:
    file: round.yml
    apply: {tags: [npu_driver]}
  loop: "{{ [1] if ansible_check_mode else [1, 2] }}"
  when: (trainops_npu_plan.hardware | length > 0 and trainops_npu_plan.is_disruptive) or trainops_npu_plan.awaiting_reboot | length > 0

- name: Ensure that the cards work, before the next host is touched
  trainops_npu_plan:
    wait_seconds: 0
  when: not (trainops_npu_plan.is_well or ansible_check_mode)

- name: Put a drained node back
  ansible.builtin.import_role: {name: card_node, tasks_from: back_in_service}
