"""The variables that a plan only names: a job's secrets, and what it adds to search paths."""

import json
import os
from typing import List

from trainops_supervisor import folder, masking
from trainops_supervisor.folder import Json
from trainops_supervisor.output import SECRETS_VARIABLE

VARIABLES_FILE = "variables.json"
"""Among the files of secrets. A pod has its variables from Kubernetes instead."""
SHORTEST_LINE = 8
"""A shorter line of a secret, such as a brace of JSON, gives nothing away."""


def prepare(plan: Json) -> None:
    """Change this process's variables, which its children inherit, and the plan's `env`."""
    for name in plan.get("withheld", ()):
        os.environ.pop(name, None)
    directory = os.environ.get(SECRETS_VARIABLE)
    values = folder.read(os.path.join(directory, VARIABLES_FILE)) if directory else None
    for name, value in (values or {}).items():
        os.environb[name.encode()] = value.encode("utf-8", "surrogateescape")
    for name, first in plan.get("search_paths", {}).items():
        rest = plan["env"].get(name, os.environ.get(name))
        plan["env"][name] = first + os.pathsep + rest if rest else first


def with_secrets(hidden: List[str], plan: Json) -> List[str]:
    """Return the texts to mask, with the values of the variables that the plan calls secret."""
    texts = []
    for name in plan.get("secrets", ()):
        value = os.environb.get(name.encode(), b"").decode("utf-8", "surrogateescape")
        # A log is written line by line, and a value may be printed with its escapes.
        lines = (line.strip() for line in value.splitlines())
        quoted = repr(value), json.dumps(value), json.dumps(value, ensure_ascii=False)
        texts += [value, *(text[1:-1] for text in quoted)]
        texts += [line for line in lines if len(line) >= SHORTEST_LINE]
    return sorted({*hidden, *masking.forms(texts)}, key=lambda text: (-len(text), text))
