---
- name: Run the workspace's own roles
  ansible.builtin.include_role:
    name: "{{ extra_role }}"
    apply:
      tags: [extra]
  loop: "{{ extra_roles }}"
  loop_control:
    loop_var: extra_role
