---
- name: Ensure that no run has started here over SSH meanwhile
  trainops_runs: {runner: ssh, ended_by: a reboot}

- name: Move the node's runs to other nodes
  when: inventory_hostname in card_node_members
  block:
    - name: Look for runs on it
      trainops_runs:
        runner: kubernetes
        hosts: ["{{ inventory_hostname }}"]
      register: card_node_runs

    - name: Drain it
      trainops_drain:
        node: "{{ inventory_hostname }}"
        work: reboot
      when: card_node_runs.movable | length > 0

- name: List the node's system containers
  trainops_node_pods:
    node: "{{ inventory_hostname | lower }}"
  delegate_to: "{{ card_node_leader or inventory_hostname }}"
  register: card_node_containers
  when: inventory_hostname in card_node_members

- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: "{{ card_node_reboot_timeout }}"

- name: Take the environment's lock again
  trainops_relock:
    host: "{{ inventory_hostname }}"
  when: not ansible_check_mode

# Or else the next reboot could take a second member of etcd away.
- name: Wait until the node's system containers are back
  trainops_node_pods:
    node: "{{ inventory_hostname | lower }}"
    ended: "{{ card_node_containers.ready }}"
  delegate_to: "{{ card_node_leader or inventory_hostname }}"
  when: inventory_hostname in card_node_members and not ansible_check_mode
