---
- name: Set up common_io for the SSH user
  when: common_io_interpreters | length > 0
  vars:
    # An inventory's ansible_become would win over the keyword.
    ansible_become: false
  block:
    - name: Ensure that each Python imports common_io
      trainops_common_io:
        host: "{{ inventory_hostname }}"
        interpreter: "{{ item }}"
      loop: "{{ common_io_interpreters }}"

    - name: Ensure that ~/.odps_config.ini holds the MaxCompute account
      trainops_common_io_account:
