---
# Also after a playbook that was interrupted.
- name: Ensure that a node which was drained for its reboot takes runs again
  trainops_drain:
    node: "{{ inventory_hostname }}"
    work: reboot
    state: done
  when: inventory_hostname in card_node_members
