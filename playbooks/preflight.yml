---
# Every playbook starts here. The second time in one run, it has nothing left to do.
- name: Check the inventory, and look at the hosts
  hosts: control_plane:workers:header:registry:npu:gpu:trainers:trainops_monitoring:localhost:!retired
  any_errors_fatal: true
  tags: [always]
  tasks:
    - name: Run the preflight
      ansible.builtin.include_role:
        name: preflight
      when: trainops is not defined
