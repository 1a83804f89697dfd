---
- name: Move the control plane's manifests away, which stops it
  trainops_command:
    argv: [find, "{{ control_plane_manifests }}", -name, "*.yaml", -exec, install, -D, -m600, -t, "{{ control_plane_parked }}", "{}", ;, -delete]

- name: Wait until its programs have ended
  ansible.builtin.command: pgrep -x "etcd|kube-apiserver|kube-controller|kube-scheduler"
  register: control_plane_running
  until: control_plane_running.rc == 1
  retries: 180
  delay: 1
  changed_when: false
  failed_when: control_plane_running.rc != 1
  when: not ansible_check_mode
