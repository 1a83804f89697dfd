---
DOCUMENTATION:
  name: trainops_by_host
  short_description: One variable of several hosts
  description: Returns a dictionary from each host's name to its value.
  positional: hostvars, variable, default
  options:
    _input: {type: list, required: true, description: The hosts' names.}
    hostvars: {type: dict, required: true, description: Ansible's hostvars.}
    variable: {type: str, required: true, description: The variable's name. Dots lead into it.}
    default: {type: raw, description: The value for a host that lacks the variable.}
