---
- name: Ensure that nouveau is not loaded at boot
  trainops_files:
    files: [{path: /etc/modprobe.d/trainops-nouveau.conf, content: "{{ lookup('file', 'nouveau.conf', rstrip=false) }}"}]
  register: gpu_driver_blacklist
  when: gpu_plan.manages_driver

- name: Ensure that the initramfs does not load it either
  trainops_command:
    argv: "{{ gpu_plan.rebuild_initramfs }}"
  when: gpu_plan.manages_driver and gpu_plan.rebuild_initramfs | length > 0 and (gpu_driver_blacklist is changed or gpu_plan.has_nouveau)

- name: Install what interrupts nothing
  ansible.builtin.include_tasks:
    file: install.yml
    apply: {tags: [gpu_driver]}
  when: not gpu_plan.is_disruptive
