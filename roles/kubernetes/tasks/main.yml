---
- name: Install the kubelet and the images
  ansible.builtin.import_tasks: install.yml

- name: Ensure that the cluster exists
  trainops_kubeadm:
    state: created
    config: "{{ lookup('trainops_template', 'roles/kubernetes/templates/init.yml.j2') }}"
    fixed: "{{ trainops.kubernetes.fixed }}"
  when: inventory_hostname == kubernetes_leader and not this.is_member

- name: Remove retired nodes, and patch what kubeadm made  # noqa: run-once[task]
  trainops_members:
    patches: "{{ kubernetes_addon_patches }}"
    leader: "{{ kubernetes_leader }}"
    retired: "{{ trainops.retired }}"
  delegate_to: "{{ kubernetes_leader }}"
  run_once: true
  when: kubernetes_can_be_asked and (kubernetes_addon_patches or trainops.retired) | length > 0

- name: Join the cluster
  ansible.builtin.include_tasks: join.yml
  when: kubernetes_is_joining

- name: Connect the nodes
  ansible.builtin.include_tasks: connect.yml
  when: kubernetes_can_be_asked
