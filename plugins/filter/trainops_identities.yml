---
DOCUMENTATION:
  name: trainops_identities
  short_description: The identities that a loop of trainops_peers returned
  description: Returns them by host. A host that did not answer, or has no key, is left out.
  options:
    _input: {type: list, required: true, description: The results of a loop over hosts.}
