---
- name: Ensure that containerd starts pods through the Ascend runtime
  trainops_containerd:
    settings:
      plugins:
        io.containerd.grpc.v1.cri:
          containerd:
            runtimes:
              runc:
                options: {BinaryName: /usr/local/Ascend/Ascend-Docker-Runtime/ascend-docker-runtime}
  when: inventory_hostname in card_node_members and trainops_npu_plan.has_runtime

- name: Give the nodes the vendor's labels
  ansible.builtin.import_role: {name: card_node}
  vars: {card_node_labels_from: trainops_npu_plan.labels}

- name: Ensure that the device plugin is applied  # noqa: run-once[task]
  trainops_npu_plugin:
    hosts: "{{ card_node_members }}"
  run_once: true
  when: card_node_members | length > 0
