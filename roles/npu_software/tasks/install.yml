---
- name: Ensure that CANN, its TensorFlow adapter and the Docker runtime are the listed ones
  trainops_npu_install:
    part: software
  when: trainops_npu_plan.software | length > 0
