---
card_node_leader: >-
  {{ trainops.control_plane | reject('in', trainops.down) | map('extract', hostvars, 'trainops_host')
     | selectattr('is_member') | map(attribute='host') | first | default('') }}
card_node_members: >-
  {{ ansible_play_hosts | intersect(trainops.nodes) | map('extract', hostvars, 'trainops_host')
     | selectattr('is_member') | map(attribute='host') | list if card_node_leader else [] }}
