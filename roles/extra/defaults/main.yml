---
extra_roles: []
