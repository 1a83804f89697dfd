---
- name: Packages
  ansible.builtin.import_tasks: packages.yml

- name: Kernel
  ansible.builtin.import_tasks: kernel.yml

- name: SELinux
  ansible.builtin.include_tasks: selinux.yml
  when: base_selinux == 'permissive'

- name: Clock
  ansible.builtin.include_tasks: clock.yml
  when: base_manage_clock | bool

- name: Shared storage
  ansible.builtin.import_tasks: storage.yml
