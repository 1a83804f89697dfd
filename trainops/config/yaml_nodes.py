"""YAML text as nodes, or the line of its syntax mistake, often above where parsing stopped."""

import re
from contextlib import suppress

import yaml
from ruamel.yaml import YAML, tokens
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import Node, ScalarNode

from trainops.config import lookalikes
from trainops.errors import Finding, InputError
from trainops_files import limits

BRACKETS = {"[": "]", "{": "}"}
CLOSERS: dict[type, type] = {
    tokens.FlowSequenceStartToken: tokens.FlowSequenceEndToken,
    tokens.FlowMappingStartToken: tokens.FlowMappingEndToken,
}
NO_COLON = 'the line has no ": " after its key'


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
        raise _syntax_error(error, text, name) from error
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


def _syntax_error(error: YAMLError, text: str, name: str) -> InputError:
    """The line, the cause and the fix. The line's text is never quoted: it may hold a secret."""
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        number, problem, remedy = _earlier_mistake(error, text) or (
            error.problem_mark.line,
            str(error.problem),
            "Check the indentation, and quote values that start with > * & or hold ': ' or ${.",
        )
    else:
        number = text.count("\n", 0, getattr(error, "position", 0))
        problem, remedy = getattr(error, "reason", "unreadable"), "Remove that character."
    line = "".join(text.split("\n")[number : number + 1])
    if "escape" in problem:
        remedy = "In double quotes, a backslash starts an escape. Use / or single quotes."
    elif "\t" in line:
        remedy = "Use spaces; YAML does not allow tabs here."
    elif "```" in line:
        remedy = "Remove the ``` lines, which were copied with the text."
    elif odd := lookalikes.first(re.sub(r"\s#.*", "", line)):
        remedy = f"There is {odd} on this line. {lookalikes.REMEDY}"
    return InputError.at(f"{name}:{number + 1}", f"not valid YAML: {problem}", remedy)


def _earlier_mistake(error: MarkedYAMLError, text: str) -> tuple[int, str, str] | None:
    """The line (from 0), problem and remedy, if the parser read past the mistake."""
    stop, context = error.problem_mark, str(error.context)
    if "escape" in str(error.problem):
        return None
    before = _tokens(text[: stop.index])
    scalars = [token for token in before if isinstance(token, tokens.ScalarToken)]
    for scalar in scalars:
        if scalar.plain and scalar.start_mark.column == 0 and scalar.value[0] in lookalikes.SPACES:
            return scalar.start_mark.line, "only ASCII spaces can indent a line", lookalikes.REMEDY
        # A quote that was left open ends at the next one, and takes the lines between for its text.
        if scalar.style in ("'", '"') and _swallows_a_key(scalar, text):
            return _unclosed(scalar.start_mark.line, scalar.style)
    if "quoted scalar" in context:
        return _unclosed(error.context_mark.line, text[error.context_mark.index])
    for opener in reversed(_open_brackets(before)):
        rest = text[opener.start_mark.index :]
        if rest.count(rest[0]) > rest.count(BRACKETS[rest[0]]):
            return _unclosed(opener.start_mark.line, BRACKETS[rest[0]])
    add_colon = "Write `key: value`, with a space after the colon. A comment starts with #."
    if "simple key" in context:
        return error.context_mark.line, NO_COLON, add_colon
    if not scalars or scalars[-1].start_mark.line == stop.line:
        return None
    last = scalars[-1]
    is_followed = any(isinstance(each, tokens.ValueToken) for each in before[before.index(last) :])
    if _open_brackets(before) and before[-1] is last:
        return last.start_mark.line, "a comma is missing after this line's value", "Add one."
    # A key without its colon is read as a text, which runs on into the lines below.
    opening = text[last.start_mark.index - last.start_mark.column : last.start_mark.index]
    is_item = opening.strip() and not re.match(r"[^\s:：]+[:：]", last.value)
    if last.plain and not (is_followed or is_item or opening.strip("- ")):
        return last.start_mark.line, NO_COLON, add_colon
    return None


def _unclosed(line: int, closer: str) -> tuple[int, str, str]:
    what = "bracket" if closer in BRACKETS.values() else "quote"
    return line, f"a {what} that opens here is never closed", f"Add the closing {closer}."


def _tokens(text: str) -> list[tokens.Token]:
    """The tokens that stand for some text, as far as it can be scanned."""
    found = []
    with suppress(YAMLError):
        for token in YAML(typ="safe", pure=True).scan(text):
            if token.end_mark.index > token.start_mark.index:
                found.append(token)
    return found


def _swallows_a_key(scalar: tokens.ScalarToken, text: str) -> bool:
    """Whether a quoted text spans lines, and ends where the quote of another value begins."""
    follows = text[scalar.end_mark.index :].partition("\n")[0]
    is_well_ended = re.match(r"\s*($|[,\]}])|\s+#", follows)
    return scalar.end_mark.line > scalar.start_mark.line and not is_well_ended


def _open_brackets(before: list[tokens.Token]) -> list[tokens.Token]:
    opened: list[tokens.Token] = []
    for token in before:
        if type(token) in CLOSERS:
            opened.append(token)
        elif opened and type(token) is CLOSERS[type(opened[-1])]:
            opened.pop()
    return opened
