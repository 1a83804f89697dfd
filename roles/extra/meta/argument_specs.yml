---
argument_specs:
  main:
    short_description: The workspace's own roles
    options:
      extra_roles:
        type: list
        elements: str
        description: Folders under the workspace's roles/, run on this host in this order.
