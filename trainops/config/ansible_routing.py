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

NO_CACHE = (OSError, RuntimeError)
"""The second is for a user who has no home folder."""


def use_cache() -> None:
    _collection_finder._meta_yml_to_dict = parsed


def parsed(text: bytes, content_id: object) -> Any:
    name = f"ansible-routing/{hashlib.sha256(text).hexdigest()[:32]}.json"
    with suppress(*NO_CACHE, folder.Damaged):
        if known := folder.read(str(paths.cache() / name)):
            return known
    routing = _meta_yml_to_dict(text, content_id)
    with suppress(*NO_CACHE):
        folder.write_bytes(str(paths.cache() / name), json.dumps(routing).encode(), durable=False)
    return routing
