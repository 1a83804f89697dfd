---
- name: Restart the registry
  ansible.builtin.systemd_service:
    name: "{{ trainops_host.registry.service }}"
    state: restarted
