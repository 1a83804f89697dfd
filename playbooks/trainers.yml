---
# What the `hosts` runner needs of a host, with cards or without.
- name: Preflight
  ansible.builtin.import_playbook: preflight.yml
  vars: {preflight_parts: [trainers]}

- name: Prepare the hosts that train over SSH
  hosts: trainers:npu:gpu:!retired
  become: true
  any_errors_fatal: true
  pre_tasks:
    - name: Leave alone a group gpu that is the site's own
      ansible.builtin.meta: end_host
      when: inventory_hostname not in trainops.trainers
      tags: [always]
  roles:
    - {role: firewall, tags: [firewall], firewall_part: trainers}
    - {role: trainer, tags: [trainer]}
    - {role: docker, tags: [docker], when: docker_enabled | bool}
    - role: registry_login
      tags: [registry_login]
      registry_login_as_root: false
      when: docker_enabled | bool and trainops.registry.host | length > 0
    - {role: open_mpi, tags: [open_mpi]}
