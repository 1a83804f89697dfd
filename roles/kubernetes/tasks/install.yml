---
- name: Ensure that kubeadm, the kubelet and kubectl are installed
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: /usr/bin/{{ item | basename }}
    mode: "0755"
  loop: "{{ trainops_host.missing_programs }}"
  loop_control: {label: "{{ item | basename }}"}

- name: Ensure that the kubelet has a unit
  ansible.builtin.copy:
    src: kubelet.service
    dest: /etc/systemd/system/kubelet.service
    mode: "0644"
  register: kubernetes_unit
  when: trainops_host.package_archive is not none  # Otherwise its package brings one.

- name: Ensure that the kubelet starts at boot, and is running on a member
  ansible.builtin.systemd_service:
    name: kubelet
    enabled: true
    state: "{{ 'started' if trainops_host.is_member else omit }}"
    daemon_reload: "{{ kubernetes_unit is changed }}"
  when: trainops_host.is_member or not ansible_check_mode

- name: Show that a new node's kubelet would be enabled
  trainops_preview:
    changes: [enable kubelet]
  when: ansible_check_mode and not trainops_host.is_member

- name: Send the images that containerd lacks
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: /var/tmp/trainops-images/
    mode: "0600"
    directory_mode: "0700"
  loop: "{{ trainops_host.missing_images }}"
  loop_control: {label: "{{ item | basename }}"}

- name: Import the images into containerd
  trainops_command:
    script: import-images.sh
    argv: [/var/tmp/trainops-images]
  when: trainops_host.missing_images | length > 0
