"""Configuration as plain data that remembers where each key was written.

Every scalar stays the text that was typed, so `python: 3.10` and `ds: 0101` survive. The schema
decides what is a number.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from trainops.config import lookalikes
from trainops.config.text import read_text
from trainops.config.yaml_nodes import TooBig, is_null, roots
from trainops.errors import Finding, InputError
from trainops.paths import shown
from trainops_files import limits

Keys = tuple[str | int, ...]

QUOTE_IT = "If it is meant, put the text in ASCII quotes."


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))


@dataclass
class Document:
    name: str
    data: Any = None
    places: dict[Keys, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    faulty: set[Keys] = field(default_factory=set)
    unspaced: set[Keys] = field(default_factory=set)
    """Keys whose value is a text such as `lr:0.1` on the lines below. It may be meant as a key."""

    def where(self, keys: Keys) -> str:
        """The place of this key, or of the nearest key around it."""
        while keys and keys not in self.places:
            keys = keys[:-1]
        return self.places.get(keys, self.name)

    def report(self, keys: Keys, problem: str, remedy: str) -> None:
        """Add a finding at this key. The problem continues a sentence that starts with the key."""
        self.note(keys, f"{dotted(keys)} {problem}".strip(), remedy)

    def expect_mapping(self, keys: Keys) -> None:
        """Add a finding if a missing space has made a text of what should be keys with values."""
        if keys in self.unspaced and keys not in self.faulty:
            self.note(keys, "the line has no space after its colon", f"Add one. {QUOTE_IT}")

    def note(self, keys: Keys, problem: str, remedy: str) -> None:
        self.faulty.add(keys)
        self.findings.append(Finding(self.where(keys), problem, remedy))

    def move(self, old: Keys, new: Keys) -> None:
        """Move the recorded places to a key's new name."""
        for keys in [keys for keys in self.places if keys[: len(old)] == old]:
            self.places[new + keys[len(old) :]] = self.places.pop(keys)


def read_yaml(path: Path) -> Document:
    """Read a file that only trainops reads. Non-ASCII spaces around a value are dropped."""
    return parse_yaml(read_text(path), shown(path), padding=lookalikes.SPACES)


def parse_yaml(text: str, name: str, padding: str = "") -> Document:
    found = roots(text, name)
    if len(found) > 1:
        raise InputError.at(
            f"{name}:{found[1].start_mark.line + 1}",
            "a second YAML document starts here",
            'Keep one document: remove the "---" above.',
        )
    return _DocumentReader(name, padding).read(found[0]) if found else Document(name)


def parse_documents(text: str, name: str) -> list[Document]:
    reader = _DocumentReader(name)
    return [reader.read(root) for root in roots(text, name)]


class _DocumentReader:
    """Turns nodes into Documents. Aliases are expanded, within limits for the whole file."""

    def __init__(self, name: str, padding: str = "") -> None:
        self.name, self.padding = name, padding
        self.values = self.characters = 0

    def read(self, root: Node) -> Document:
        self.document = Document(self.name)
        self.document.data = self.value(root, ())
        return self.document

    def place(self, node: Node) -> str:
        return f"{self.name}:{node.start_mark.line + 1}"

    def count_towards_limits(self, node: Node, keys: Keys) -> None:
        self.values += 1
        self.characters += len(node.value) + (len(str(keys[-1])) if keys else 0)
        is_too_much = self.values > limits.VALUES or self.characters > limits.CHARACTERS
        if is_too_much or len(keys) > limits.DEPTH:
            raise TooBig(self.place(node))

    def value(self, node: Node, keys: Keys, is_in_flow: bool = False) -> Any:
        self.count_towards_limits(node, keys)
        self.document.places.setdefault(keys, self.place(node) if keys else self.name)
        if isinstance(node, SequenceNode):
            items = enumerate(node.value)
            return [self.value(item, (*keys, at), bool(node.flow_style)) for at, item in items]
        if isinstance(node, MappingNode):
            return self.mapping(node, keys)
        assert isinstance(node, ScalarNode)
        return None if is_null(node) else self.text(node, keys, is_in_flow)

    def text(self, node: ScalarNode, keys: Keys, is_in_flow: bool) -> str:
        text: str = node.value
        if re.search("[\0\ud800-\udfff]", text):
            remedy = "In double quotes, a backslash starts an escape. Use single quotes."
            self.document.report(keys, "holds an escape that is not text", remedy)
        is_below_its_key = self.place(node) != self.document.where(keys)
        if is_below_its_key and not node.style and re.match(r"[^\s:：]+(：|:(?!//))", text):
            self.document.places[keys] = self.place(node)
            self.document.unspaced.add(keys)
        if node.style or text.isascii():
            return text
        text = text.strip(self.padding)
        # YAML takes a mistyped separator for part of the value, and the result still parses.
        separator = (is_in_flow and re.search("[!-~][，；] ?[!-~]", text)) or (
            is_below_its_key and re.match("[!-~]+：", text)
        )
        found = lookalikes.first(separator[0]) if separator else lookalikes.in_value(text)
        self.report_lookalike(keys, found)
        return text

    def check_key(self, key: ScalarNode, keys: Keys, stands_alone: bool) -> None:
        if key.style:
            return
        self.report_lookalike(keys, lookalikes.first(key.value))
        if stands_alone and re.fullmatch(r"\w+:[^:]+", key.value):
            name = key.value.partition(":")[0]  # What follows may be a secret.
            problem = f"{dotted((*keys[:-1], name))} has no space after its colon"
            self.document.note(keys, problem, f"Add one. {QUOTE_IT}")

    def report_lookalike(self, keys: Keys, lookalike: str) -> None:
        if lookalike:
            problem = f"the line holds {lookalike}, which YAML takes for part of the text"
            self.document.note(keys, problem, f"{lookalikes.REMEDY} {QUOTE_IT}")

    def mapping(self, node: MappingNode, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self.document.report(keys, "begins with {{ or {[", "Put the value in quotes.")
            elif str(key.tag).endswith(":merge"):
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self.merge_source(source, keys) | merged
            elif key.value in own:
                here = (*keys, key.value)
                remedy = f"Keep one. The other is at {self.document.where(here)}."
                self.document.findings.append(
                    Finding(self.place(key), f"{dotted(here)} is set twice", remedy)
                )
            else:
                self.document.places[*keys, key.value] = self.place(key)
                self.check_key(key, (*keys, key.value), bool(node.flow_style) and is_null(value))
                own[key.value] = self.value(value, (*keys, key.value), bool(node.flow_style))
        return merged | own

    def merge_source(self, node: Node, keys: Keys) -> dict[str, Any]:
        source = self.value(node, (*keys, "<<"))
        if isinstance(source, dict):
            return source
        self.document.report(keys, "merges something that is not a mapping", "Write <<: *anchor.")
        return {}
