"""YAML text as nodes, or the cause of its syntax error."""

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import Node, ScalarNode

from trainops.config.yaml_errors import syntax_error
from trainops.errors import Finding, InputError
from trainops_files import limits


class TooBig(InputError):
    def __init__(self, where: str) -> None:
        problem = (
            f"expands to more than {limits.VALUES:,} values, {limits.DEPTH} levels "
            f"or {limits.CHARACTERS >> 20} MiB of text"
        )
        remedy = "Look for aliases that refer to each other, and keep data in a file of its own."
        super().__init__(Finding(where, problem, remedy))


def roots(text: str, name: str) -> list[Node]:
    """The root node of each document that is not empty. Aliases are not expanded."""
    _check_size(text, name)
    try:
        return [root for root in YAML(typ="safe", pure=True).compose_all(text) if not is_null(root)]
    except YAMLError as error:
        raise syntax_error(error, text, name) from error
    except RecursionError as error:
        raise TooBig(name) from error


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


def _check_size(text: str, name: str) -> None:
    """Raise if the file is too big. libyaml sees that at once, where ruamel would take minutes."""
    depth = 0
    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        for count, event in enumerate(events):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            # A value takes three events at most: its key, its start and its end.
            if count > 3 * limits.VALUES or depth > limits.DEPTH + 1:
                raise TooBig(name)
    except (yaml.YAMLError, UnicodeError) as error:
        # Newer releases have a limit of their own. All other errors are ruamel's to explain.
        if "depth" in str(getattr(error, "problem", "")):
            raise TooBig(name) from error
