"""Warn of inventory variables that look like a role's variable, misspelt."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import yaml

from trainops import paths
from trainops.config.environment import Environment
from trainops.config.inventory import Inventory
from trainops.config.schema import texts
from trainops.errors import Finding

# Counted over both names: a missing letter is 1, and a wrong or a swapped one is 2.
MOST_UNMATCHED_LETTERS = 3


def check_role_variables(environment: Environment) -> Iterator[Finding]:
    """Warn of each name that nearly matches a role's variable, unless something uses it."""
    inventory, known = environment.inventory, _declared()
    hosts = {name: host for host in [*inventory.hosts, None] for name in inventory.raw(host)}
    for name in sorted(hosts.keys() - known):
        if name.startswith(("ansible_", "trainops_")):
            continue
        meant = _nearest(name, known)
        if meant and not _is_used(name, inventory):
            yield Finding(
                inventory.resolve(hosts[name], [name]).where((name,)),
                f"{name} is not a variable of any role, so it has no effect",
                f'Did you mean "{meant}"?',
                "warning",
            )


def _declared() -> set[str]:
    """The variables in the argument specs of our roles and the workspace's."""
    names: set[str] = set()
    for file in (f for top in paths.layers() for f in top.glob("roles/*/meta/argument_specs.yml")):
        # Ansible reports a broken file when it runs that role.
        with suppress(yaml.YAMLError, AttributeError, KeyError, TypeError):
            loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            for spec in yaml.load(file.read_bytes(), loader)["argument_specs"].values():
                names.update(spec.get("options") or ())
    return names


def _nearest(name: str, known: set[str]) -> str | None:
    def unmatched(other: str) -> int:
        blocks = SequenceMatcher(None, name.lower(), other.lower()).get_matching_blocks()
        return len(name) + len(other) - 2 * sum(block.size for block in blocks)

    # Sets of letters are much quicker to compare, and rule out most names.
    letters = set(name.lower())
    near = [k for k in sorted(known) if len(letters ^ set(k.lower())) <= MOST_UNMATCHED_LETTERS]
    best = min(near, key=unmatched, default=None)
    return best if best and unmatched(best) <= MOST_UNMATCHED_LETTERS else None


def _is_used(name: str, inventory: Inventory) -> bool:
    """Whether another variable's template, a role or a playbook mentions the name."""
    word = re.compile(rf"\b{re.escape(name)}\b")
    values = (value for host in [None, *inventory.hosts] for value in inventory.raw(host).values())
    if any("{" in text and word.search(text) for value in values for _, text in texts(value)):
        return True
    folders = (layer / part for layer in paths.layers() for part in ("roles", "playbooks"))
    files = (file for folder in folders for file in _text_files(folder))
    return any(word.search(file.read_text(errors="replace")) for file in files)


def _text_files(folder: Path) -> Iterator[Path]:
    """Yield all files but those in roles' files/, which may be large and are not templates."""
    for child in folder.glob("*"):  # rglob would not follow a role that is a link.
        for file in child.rglob("*") if child.is_dir() else [child]:
            if file.is_file() and file.relative_to(folder).parts[1:2] != ("files",):
                yield file
