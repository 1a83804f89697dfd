---
- name: Preflight
  ansible.builtin.import_playbook: preflight.yml

- name: Run the roles that the inventory names in extra_roles
  hosts: control_plane:workers:header:registry:npu:gpu:trainers:trainops_monitoring:!retired
  become: true
  any_errors_fatal: true
  roles:
    - {role: extra, tags: [extra], when: extra_roles | length > 0 and inventory_hostname in trainops.hosts}
