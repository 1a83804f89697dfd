---
- name: Ensure that the nodes have their labels  # noqa: run-once[task]
  trainops_k8s_nodes:
    labels: "{{ card_node_members | trainops_by_host(hostvars, card_node_labels_from) }}"
  delegate_to: "{{ card_node_leader or inventory_hostname }}"
  run_once: true
  when: card_node_members | length > 0
