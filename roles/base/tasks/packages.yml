---
- name: Send the bundle's packages
  ansible.builtin.copy:
    src: "{{ trainops_host.package_archive }}"
    dest: /var/tmp/trainops-packages.tar
    mode: "0600"
  when: trainops_host.missing_packages | length > 0 and trainops_host.package_archive is not none

- name: Ensure that system packages are installed
  trainops_packages:
    names: "{{ trainops_host.missing_packages }}"
    archive: "{{ '/var/tmp/trainops-packages.tar' if trainops_host.package_archive else omit }}"
  when: trainops_host.missing_packages | length > 0
