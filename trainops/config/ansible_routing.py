"""A cache of Ansible's parsed plugin routing, whose YAML takes every command a tenth of a second.

Ansible's `_meta_yml_to_dict` is there to be replaced, for this purpose among others.
"""

import hashlib
import json
from contextlib import suppress
from typing import Any

from ansible.utils.collection_loader import _collection_finder
from ansible.utils.collection_loader._collection_meta import _meta_yml_to_dict

from trainops import paths
from trainops_supervisor import folder


def use_cache() -> None:
    _collection_finder._meta_yml_to_dict = parsed


def parsed(text: bytes, content_id: object) -> Any:
    path = str(paths.cache() / "ansible-routing" / f"{hashlib.sha256(text).hexdigest()[:32]}.json")
    with suppress(OSError, folder.Damaged):
        if known := folder.read(path):
            return known
    routing = _meta_yml_to_dict(text, content_id)
    with suppress(OSError):
        folder.write_bytes(path, json.dumps(routing).encode(), durable=False)
    return routing
