---
- name: Ensure that the cards have their addresses
  trainops_npu_ports:
  when: trainops_npu_plan.lacks_addresses
