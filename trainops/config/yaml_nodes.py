"""YAML text as nodes, or the cause of its syntax error."""

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import Node, ScalarNode

from trainops.config import lookalikes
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
    """One for each document that is not empty. Aliases are not expanded."""
    _measure(text, name)
    try:
        return [root for root in YAML(typ="safe", pure=True).compose_all(text) if not is_null(root)]
    except YAMLError as error:
        raise _syntax_error(error, text, name) from error
    except RecursionError as error:
        raise TooBig(name) from error


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


def _measure(text: str, name: str) -> None:
    """libyaml finds at once that a file is too big. ruamel would take minutes to get there."""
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


def _syntax_error(error: YAMLError, text: str, name: str) -> InputError:
    """The line itself is never quoted: it may hold a secret."""
    mark = getattr(error, "problem_mark", None)
    number = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    nearby = "\n".join(text.split("\n")[max(number - 1, 0) : number + 1])
    problem = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
    if "escape" in problem:
        remedy = "In double quotes, a backslash starts an escape. Use / or single quotes."
    elif "\t" in nearby:
        remedy = "Use spaces; YAML does not allow tabs here."
    elif "```" in nearby:
        remedy = "Remove the ``` lines, which were copied with the text."
    elif odd := lookalikes.first(nearby):
        remedy = f"{lookalikes.REMEDY} There is {odd} on this line or the one above."
    else:
        remedy = "Check the indentation, and quote values that start with > * & or hold ': ' or ${."
    return InputError.at(f"{name}:{number + 1}", f"not valid YAML: {problem}", remedy)
