---
DOCUMENTATION:
  name: etcd_peers
  short_description: The value of etcd's --initial-cluster
  description: Lists each member's name and peer address.
  options:
    _input: {type: list, required: true, description: The hostvars of each control-plane node.}
