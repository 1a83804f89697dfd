---
- name: Ensure that kernel modules are loaded, now and at boot
  community.general.modprobe:
    name: "{{ item }}"
    persistent: present
  loop: "{{ base_kernel_modules }}"
  # On a bare host, modprobe comes with the packages.
  when: not (ansible_check_mode and 'kmod' in trainops_host.missing_packages)

- name: Show the kernel modules that a bare host would load
  trainops_preview:
    changes: ["load {{ base_kernel_modules | join(', ') }}, now and at boot"]
  when: ansible_check_mode and 'kmod' in trainops_host.missing_packages and base_kernel_modules | length > 0

- name: Ensure that sysctls are set, now and at boot
  trainops_sysctl:
    values: "{{ base_sysctls }}"
    path: /etc/sysctl.d/90-trainops.conf

- name: Ensure that swap stays off at boot
  ansible.builtin.replace:
    path: /etc/fstab
    regexp: '^([^#\s]\S*\s+\S+\s+swap\s.*)$'
    replace: '# \1'
  when: base_manage_swap | bool

- name: Ensure that swap is off
  trainops_command:
    argv: [swapoff, --all]
  when: base_manage_swap | bool and trainops_host.has_swap
