---
# These are the settings of `nvidia-ctk runtime configure`. That command shows no diff, and its
# drop-in file would override all of containerd 1's other settings for Kubernetes.
- name: Ensure that Docker has the runtime nvidia
  trainops_daemon:
    service: docker
    path: /etc/docker/daemon.json
    merge: {runtimes: {nvidia: {path: nvidia-container-runtime, args: []}}}
    reloads_first: true
    mode: "0644"
  when: gpu_plan.has_toolkit and not gpu_plan.docker_has_runtime and docker_enabled | default(true) | bool

- name: Ensure that containerd has the runtime nvidia
  trainops_containerd:
    settings:
      plugins:
        io.containerd.grpc.v1.cri:
          containerd:
            runtimes:
              nvidia:
                runtime_type: io.containerd.runc.v2
                options: {BinaryName: /usr/bin/nvidia-container-runtime}
  when: gpu_plan.has_toolkit and inventory_hostname in card_node_members

- name: Label the nodes that run the device plugin
  ansible.builtin.import_role: {name: card_node}
  vars: {card_node_labels_from: gpu_plan.labels}

- name: Ensure that the cluster has the RuntimeClass and the device plugin  # noqa: run-once[task]
  trainops_gpu_plugin:
    hosts: "{{ card_node_members | map('extract', hostvars, 'trainops_host') }}"
  run_once: true
  when: card_node_members | map('extract', hostvars, ['gpu_plan', 'has_toolkit']) is any
