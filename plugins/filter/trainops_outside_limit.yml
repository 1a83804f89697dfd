---
DOCUMENTATION:
  name: trainops_outside_limit
  short_description: The hosts that --limit left out
  description: Only the play's first host gets them, so that a delegated task reaches each once.
  positional: play_hosts, current
  options:
    _input: {type: list, required: true, description: The hosts that the task must reach.}
    play_hosts: {type: list, required: true, description: Ansible's ansible_play_hosts.}
    current: {type: str, required: true, description: Ansible's inventory_hostname.}
