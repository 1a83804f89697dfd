---
- name: Preflight
  ansible.builtin.import_playbook: preflight.yml
  vars: {preflight_parts: [cluster]}

- name: Watch the hosts and the runs
  hosts: control_plane:workers:header:registry:npu:gpu:trainers:trainops_monitoring:!retired
  become: true
  any_errors_fatal: true
  tags: [monitoring]
  tasks:
    - name: Set up the hosts that ask for it
      ansible.builtin.include_role:
        name: monitoring
      when: inventory_hostname in trainops.monitoring.hosts
