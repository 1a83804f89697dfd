---
# Bare hosts to a training cluster. Each part also runs by itself.
- name: Prepare the hosts
  ansible.builtin.import_playbook: hosts.yml

- name: Install common_io
  ansible.builtin.import_playbook: common_io.yml

- name: Build the cluster
  ansible.builtin.import_playbook: cluster.yml

- name: Make it ready for jobs
  ansible.builtin.import_playbook: addons.yml

- name: Add what the workspace wants
  ansible.builtin.import_playbook: extra.yml
