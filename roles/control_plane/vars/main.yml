---
control_plane_file: "{{ [lookup('env', 'PWD'), control_plane_snapshot | expanduser] | path_join }}"
control_plane_kubectl: [kubectl, --kubeconfig=/etc/kubernetes/admin.conf, --namespace=kube-system]
control_plane_tls: /etc/kubernetes/pki/etcd
# The kubelet runs what is in the first folder, and ends what is moved out of it.
control_plane_manifests: /etc/kubernetes/manifests
control_plane_parked: /etc/kubernetes/manifests-parked
control_plane_address: "{{ kubernetes_node_ip | default(trainops_host.address) }}"
