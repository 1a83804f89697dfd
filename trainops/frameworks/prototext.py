"""Protobuf's text format, read without a schema and with line numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from trainops.config import lookalikes
from trainops.errors import InputError
from trainops_files import limits

TOKEN = re.compile(
    r"""(?P<blank>\s+|\#.*)
      | (?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
      | (?P<word>[A-Za-z0-9_.+-]+)
      | (?P<mark>.)""",
    re.VERBOSE,
)
CLOSERS = {"{": "}", "<": ">"}


@dataclass(frozen=True)
class Node:
    """A field: a scalar with its `text`, or a message with its `children`."""

    name: str
    where: str
    text: str = ""
    children: list["Node"] = field(default_factory=list)

    def every(self, path: str) -> list["Node"]:
        """The fields at a dotted path, in the order written."""
        nodes = [self]
        for name in path.split("."):
            nodes = [child for node in nodes for child in node.children if child.name == name]
        return nodes

    def last(self, path: str) -> "Node | None":
        """The last field at a dotted path, which is the one that protobuf keeps."""
        return next(reversed(self.every(path)), None)


class Token(NamedTuple):
    kind: str
    text: str
    line: int


def parse(text: str, file: str) -> Node:
    return Node("", file, children=_Parser(text, file).fields(opener=None))


def _tokens(text: str) -> Iterator[Token]:
    lines = re.split(r"\r\n|\r|\n", text)
    for number, line in enumerate(lines, start=1):
        for match in TOKEN.finditer(line):
            if match.lastgroup != "blank":
                yield Token(str(match.lastgroup), match.group(), number)
    yield Token("end", "", len(lines))


class _Parser:
    def __init__(self, text: str, file: str) -> None:
        self.file, self.depth = file, 0
        self.ahead = list(_tokens(text))[::-1]

    def fields(self, opener: Token | None) -> list[Node]:
        nodes: list[Node] = []
        self.depth += 1
        if opener and self.depth > limits.DEPTH:
            problem = f"blocks are nested more than {limits.DEPTH} deep"
            raise InputError.at(self.place(opener), problem, "Close those that should have ended.")
        while not self.accept(CLOSERS[opener.text] if opener else ""):
            if opener and self.ahead[-1].kind == "end":
                raise InputError.at(
                    self.place(opener),
                    f"this {opener.text} is never closed",
                    f"Add the missing {CLOSERS[opener.text]}, for this block or one inside it.",
                )
            nodes += self.one_field()
        self.depth -= 1
        return nodes

    def one_field(self) -> list[Node]:
        if not self.ahead[-1].text.isidentifier() or self.ahead[-1].kind != "word":
            self.refuse("a field name")
        name = self.ahead.pop()
        if not self.accept(":") and self.ahead[-1].text not in ("[", *CLOSERS):
            self.refuse(f": or {{ after {name.text}")
        nodes = self.items(name.text) if self.accept("[") else [self.value(name.text)]
        if not self.accept(","):
            self.accept(";")
        return nodes

    def items(self, name: str) -> list[Node]:
        nodes: list[Node] = []
        while not self.accept("]"):
            if nodes and not self.accept(","):
                self.refuse(", or ]")
            nodes.append(self.value(name))
        return nodes

    def value(self, name: str) -> Node:
        first = self.ahead[-1]
        if first.text in CLOSERS:
            return Node(name, self.place(first), children=self.fields(self.ahead.pop()))
        if first.kind == "word":
            return Node(name, self.place(first), self.ahead.pop().text)
        if first.kind != "string":
            self.refuse(f"a value for {name}")
        pieces = []
        while self.ahead[-1].kind == "string":
            pieces.append(self.unquote(self.ahead.pop()))
        return Node(name, self.place(first), "".join(pieces))

    def unquote(self, token: Token) -> str:
        # Escapes stand for bytes, which together are UTF-8.
        try:
            return token.text[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
        except UnicodeError:
            raise InputError.at(
                self.place(token),
                f"{token.text} has an escape that is not valid",
                r"Write a backslash as \\.",
            ) from None

    def accept(self, text: str) -> bool:
        return self.ahead[-1].text == text and bool(self.ahead.pop())

    def refuse(self, expected: str) -> NoReturn:
        token = self.ahead[-1]
        if token.text in ('"', "'"):
            remedy = "Close the string on the line where it starts."
        elif token.kind == "mark" and not token.text.isascii():
            remedy = "Outside strings and comments, use ASCII punctuation and quotes."
        else:
            remedy = (
                "Fields are written `name: value` or `name { ... }`, and comments start with #."
            )
        found = (
            lookalikes.first(token.text, lookalikes.SPACES) or token.text or "the end of the file"
        )
        raise InputError.at(self.place(token), f"expected {expected}, but found {found}", remedy)

    def place(self, token: Token) -> str:
        return f"{self.file}:{token.line}"
