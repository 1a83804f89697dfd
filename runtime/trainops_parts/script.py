"""Generate the join script: this package's joining modules in one file, with the index."""

import os
import re

from trainops_parts.index import SCRIPT_NAME, Index, index_text, stored_name
from trainops_parts.naie_platform import entity_prefix

# Each comes after those that it imports.
MODULES = (
    "errors",
    "index",
    "streams",
    "scratch",
    "unpack",
    "faults",
    "join",
    "naie_platform",
    "join_cli",
)
OWN_IMPORT = re.compile(r"^from trainops_parts\.\w+ import (?:\([^)]*\)|.*)\n", re.MULTILINE)

OPENING = '''\
#!/usr/bin/env python3
"""Joins the parts that `trainops artifact.split` made, and verifies them. Needs Python 3.6+.

    python3 {script} [FOLDER] [--out PATH]

On Huawei's NAIE platform, upload each part as its own entity and run this with no arguments.
"""
from __future__ import print_function  # NAIE saves a script's log only if it has this line.

# On NAIE, part0001 is the entity ENTITY_1 of the data set DATASET, part0002 is ENTITY_2, and so on.
DATASET = "Default"
ENTITY = {entity}
'''

# JSON escapes every double quote within a string, so a name cannot end the literal.
CLOSING = '''\
INDEX = r"""
{index}"""

if __name__ == "__main__":
    main(INDEX, DATASET, ENTITY, globals().get("__file__", "{script}"))
'''


def script_text(index: Index) -> str:
    """Return the script. It is ASCII, so that it survives a web page's editor."""
    entity = ascii(stored_name(entity_prefix(index.name)))
    opening = OPENING.format(script=SCRIPT_NAME, entity=entity)
    closing = CLOSING.format(script=SCRIPT_NAME, index=index_text(index))
    return "\n\n".join([opening, *map(_module_text, MODULES), closing])


def _module_text(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.py"), encoding="ascii") as file:
        return OWN_IMPORT.sub("", file.read())
