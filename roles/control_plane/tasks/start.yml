---
- name: Put the control plane's manifests back
  trainops_command:
    argv: [find, "{{ control_plane_parked }}", -name, "*.yaml", -exec, mv, -t, "{{ control_plane_manifests }}", "{}", +]
    # Check mode has moved nothing away.
    removes: "{{ omit if ansible_check_mode else control_plane_parked ~ '/*.yaml' }}"

- name: Wait until this node's API server is ready
  ansible.builtin.command:
    argv: "{{ control_plane_kubectl + ['--server=https://' ~ control_plane_address ~ ':6443', 'get', '--raw=/readyz'] }}"
  register: control_plane_ready
  until: control_plane_ready.rc == 0
  retries: 120
  delay: 2
  changed_when: false
  when: not ansible_check_mode
