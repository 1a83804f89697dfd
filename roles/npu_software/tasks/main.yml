---
- name: Run the installers
  ansible.builtin.import_tasks: install.yml

- name: Ensure that the host's Python has what CANN imports
  trainops_npu_python:
  when: trainops_npu_plan.lacks_python
