"""`--set KEY=VALUE` and `--param KEY=VALUE`."""

from collections.abc import Iterable
from typing import Any

from trainops.config.document import Document, Keys, parse_yaml
from trainops.config.yaml_nodes import TooBig
from trainops.errors import Finding, InputError, raise_on_errors

# Their keys are the user's own, and may hold dots: args.train_config.num_steps.
FREE_FORM = ("args", "params", "inputs", "expect")


def pairs(flag: str, assignments: Iterable[str]) -> list[tuple[str, str]]:
    parts = [assignment.partition("=") for assignment in assignments]
    raise_on_errors(
        Finding(flag, f'"{key}" is not KEY=VALUE', f"Write {flag} KEY=VALUE.")
        for key, equals, _ in parts
        if not (key.strip() and equals)
    )
    return [(key.strip(), value) for key, _, value in parts]


def parse_value(text: str) -> Any:
    """Text, unless it is a YAML list or mapping. Nothing at all unsets the key."""
    if not text.startswith(("[", "{")):
        return text or None
    try:
        return parse_yaml(text, "--set").data
    except TooBig:
        raise
    except InputError:
        return text


def apply(document: Document, key: str, text: str) -> None:
    first, _, rest = key.partition(".")
    if first.lower() in FREE_FORM and rest:
        assign(document, (first, rest), text, "--set")
    else:
        assign(document, tuple(key.split(".")), parse_value(text), "--set")


def assign(document: Document, keys: tuple[str, ...], value: object, flag: str) -> None:
    node = document.data
    path: Keys = ()
    for depth, wanted in enumerate(keys):
        if not isinstance(node, dict):
            problem = f"{'.'.join(keys)}: {'.'.join(keys[:depth])} has no keys in {document.name}"
            document.findings.append(Finding(flag, problem, f"Set {keys[0]} as a whole."))
            return
        is_exact = depth > 0 and keys[0].lower() in FREE_FORM
        key = next((k for k in node if not is_exact and k.lower() == wanted.lower()), wanted)
        path = (*path, key)
        if depth == len(keys) - 1:
            node[key] = value
        elif node.get(key) is None:
            node[key] = {}
            document.places[path] = flag
        node = node[key]
    document.places = {k: v for k, v in document.places.items() if k[: len(path)] != path}
    document.places[path] = flag
