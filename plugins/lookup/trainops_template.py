"""Ansible's `template` lookup, for a path such as roles/NAME/templates/FILE.

As with Dockerfiles and manifests, the workspace's file of that path wins over ours.
"""

from typing import Any

from ansible.plugins.loader import lookup_loader
from ansible.plugins.lookup import LookupBase

from trainops import paths


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> Any:
        stock = lookup_loader.get(
            "ansible.builtin.template", loader=self._loader, templar=self._templar
        )
        search = {"ansible_search_path": list(map(str, paths.layers()))}
        return stock.run(terms, {**variables, **search}, **options)
