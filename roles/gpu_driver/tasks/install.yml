---
# First, so that the next run knows an interrupted installation as ours.
- name: Note which packages trainops installs
  trainops_files:
    files: ["{{ gpu_plan.receipt }}"]
  when: gpu_plan.packages | length > 0

- name: Ensure that the packages are the listed ones
  trainops_gpu_install:
  when: gpu_plan.packages | length > 0

# An upgrade behind a running driver breaks every job until the next reboot.
- name: Ensure that apt leaves them alone
  trainops_command:
    argv: "{{ ['apt-mark', 'hold'] + gpu_plan.apt_holds }}"
  when: gpu_plan.apt_holds | length > 0

- name: Ensure that dnf leaves them alone
  community.general.ini_file:
    path: "{{ gpu_plan.dnf_config }}"
    section: main
    option: exclude
    value: "{{ gpu_plan.dnf_excludes | join(' ') }}"
    no_extra_spaces: true
    follow: true
    mode: "0644"
  when: gpu_plan.dnf_excludes | length > 0

- name: Ensure that persistence mode has a unit
  ansible.builtin.copy:
    src: nvidia-persistenced.service
    dest: /etc/systemd/system/
    mode: "0644"
  register: gpu_driver_unit
  when: gpu_plan.has_persistence

- name: Ensure that the services are enabled, and running if the driver is
  trainops_command:
    argv: "{{ ['systemctl', 'enable'] + gpu_driver_services }}"
    then: "{{ [['systemctl', 'restart'] + gpu_driver_services] if gpu_driver_is_up else [] }}"
  vars:
    gpu_driver_is_up: "{{ not gpu_plan.will_reboot and (gpu_plan.is_well or ansible_check_mode) }}"
    gpu_driver_services: "{{ gpu_plan.idle_services | union(['nvidia-persistenced'] if gpu_driver_unit is changed else []) | sort }}"
  when: gpu_driver_services | length > 0
