from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.loader import lookup_loader
from ansible.plugins.lookup import LookupBase

from trainops import paths
from trainops.errors import did_you_mean

DOCUMENTATION = """
name: trainops_template
short_description: Render a template that the workspace may override
description: >-
  Works like the lookup ansible.builtin.template, and takes its options. The workspace's file of
  the same path is used in place of the one that comes with trainops.
options:
  _terms: {required: true, description: Paths such as roles/NAME/templates/FILE.}
"""


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> Any:
        stock = lookup_loader.get(
            "ansible.builtin.template", loader=self._loader, templar=self._templar
        )
        for name in sorted(options.keys() - stock.option_definitions.keys()):
            hint = did_you_mean(name, stock.option_definitions)
            raise AnsibleError(f"trainops_template has no option {name}. {hint}".strip())
        search = {"ansible_search_path": list(map(str, paths.layers()))}
        return stock.run(terms, {**variables, **search}, **options)
