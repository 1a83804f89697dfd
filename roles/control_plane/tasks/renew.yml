---
- name: Renew the certificates
  trainops_command:
    argv: [kubeadm, certs, renew, all]

- name: Restart the control plane, which reads them only at its start
  block:
    - name: Stop it
      ansible.builtin.import_tasks: stop.yml
  always:
    - name: Start it
      ansible.builtin.import_tasks: start.yml

- name: Ensure that the control machine has the new kubeconfig
  trainops_kubeconfig:
    host: "{{ inventory_hostname }}"
