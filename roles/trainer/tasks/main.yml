---
- name: Ensure that system packages are installed
  trainops_trainer_packages:
    with_docker: "{{ docker_enabled | bool }}"
  when: trainops_host.trainer.missing_packages | length > 0

- name: Ensure that the SSH user may use Docker
  trainops_user_group:
    host: "{{ inventory_hostname }}"
    user: "{{ trainops_host.trainer.user }}"
    group: docker
  when: docker_enabled | bool
