---
- name: Ensure that each registry has a folder for its settings
  ansible.builtin.file:
    path: "{{ item.path | dirname }}"
    state: directory
    mode: "0755"
  loop: "{{ trainops_host.missing_registry_files }}"
  loop_control: {label: "{{ item.path | dirname }}"}
  become: true

- name: Ensure that Docker and containerd know the registry's CA and the mirrors
  ansible.builtin.copy:
    dest: "{{ item.path }}"
    content: "{{ item.content }}"
    mode: "0644"
  loop: "{{ trainops_host.missing_registry_files }}"
  loop_control: {label: "{{ item.path }}"}
  become: true

- name: Ensure that Docker is logged in
  trainops_docker_login:
    registry: "{{ trainops.registry.host }}"
    username: "{{ trainops.registry.username }}"
    password: "{{ trainops_registry_password }}"
  vars:
    # An inventory's ansible_become would win over the keyword.
    ansible_become: "{{ registry_login_as_root }}"
  when: trainops.registry.username | length > 0 and trainops_host.has_docker
