"""What a project's Python files say of themselves. They are parsed, and never run."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trainops.images.not_code import NotCode

LARGEST_BYTES = 1 << 20
NOT_SEARCHED = re.compile(r"\..*|__pycache__|node_modules|site-packages|tests?|docs?|build")
NOT_AN_ENTRY = re.compile(r"setup|conftest|__init__|test_.*|.*_test|noxfile|tasks")
TRAINING_CALLS = {"backward", "fit", "train", "Trainer", "minimize", "train_and_evaluate"}


@dataclass(frozen=True)
class Flag:
    name: str
    """With its dashes, or without any for a positional argument."""
    default: str | None
    is_required: bool
    takes_text: bool = True

    @property
    def key(self) -> str:
        return self.name.lstrip("-").replace("-", "_")


@dataclass(frozen=True)
class Script:
    path: Path
    tree: ast.Module

    @cached_property
    def imports(self) -> set[str]:
        """Dotted names. A relative one keeps its dots in front."""
        found = set()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                start = "." * node.level + (f"{node.module}." if node.module else "")
                found |= {start + alias.name for alias in node.names}
        return found

    @cached_property
    def flags(self) -> list[Flag]:
        """Those of argparse and click."""
        flags = []
        for call in self.calls("add_argument", "option"):
            if names := [name for word in call.args if (name := _literal(word))]:
                name = next((each for each in names if each.startswith("--")), names[0])
                is_required = getattr(keyword(call, "required"), "value", None) is True
                is_required |= not (name.startswith("-") or keyword(call, "nargs"))
                default, kind = self.text(keyword(call, "default"), False), keyword(call, "type")
                takes_text = not keyword(call, "action", "is_flag", "choices")
                takes_text &= kind is None or _last_name(kind) in ("str", "Path")
                flags.append(Flag(name, default, is_required, takes_text))
        return flags

    def calls(self, *names: str) -> Iterator[ast.Call]:
        """Yield the calls of functions and methods of these names."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Call) and _last_name(node.func) in names:
                yield node

    def text(self, node: ast.expr | None, with_flags: bool = True) -> str | None:
        """The text that an expression is: a literal, a name for one, or a flag's default."""
        if isinstance(node, ast.Name):
            return self._constants.get(node.id)
        if isinstance(node, ast.Attribute) and with_flags:
            return next((flag.default for flag in self.flags if flag.key == node.attr), None)
        return _literal(node)

    def place(self, node: ast.expr | None) -> str | None:
        """The path that an expression is, or else the folder that it begins with, and `/*`."""
        match node:
            case ast.JoinedStr([ast.Constant(str(start)), *_]) if "/" in start:
                return f"{start.rpartition('/')[0]}/*"
            case ast.Call(ast.Attribute(_, "join"), [start, *_]) if self.place(start):
                return f"{self.place(start)}/*"
            case ast.Attribute(ast.Name("self"), name):
                return self._constants.get(name)
        return self.text(node)

    def variables(self) -> Iterator[tuple[str, bool]]:
        """Yield the environment variables that it reads, each with whether it fails without."""
        for node in ast.walk(self.tree):
            match node:
                case ast.Subscript(value, key, ast.Load()) if _last_name(value) == "environ":
                    yield self.text(key) or "", True
                case ast.Call(function, [key, *_]) if _last_name(function) == "getenv":
                    yield self.text(key) or "", False
                case ast.Call(ast.Attribute(of, "get"), [key, *_]) if _last_name(of) == "environ":
                    yield self.text(key) or "", False

    @cached_property
    def is_runnable(self) -> bool:
        """Whether it does something when it is run, and does not only define things."""
        doing = (ast.If, ast.For, ast.While, ast.With)
        return any(
            isinstance(node, doing) or (isinstance(node, ast.Expr) and _literal(node.value) is None)
            for node in self.tree.body
        )

    @cached_property
    def _constants(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        defaults: dict[str, str] = {}
        for node in ast.walk(self.tree):
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    found.setdefault(name, _literal(value))
                case ast.arguments(args=names, defaults=values):
                    pairs = zip(reversed(names), map(_literal, reversed(values)), strict=False)
                    defaults |= {name.arg: text for name, text in pairs if text}
        return defaults | found


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.not_code = NotCode(folder)
        self.unreadable: list[Path] = []
        self.scripts = {script.path: script for script in self._read()}

    def entries(self) -> list[Script]:
        """Return the scripts that may start the training, the likeliest first."""

        def rank(script: Script) -> tuple[object, ...]:
            name, used = script.path.stem.lower(), self.used_by(script)
            trains = any(next(each.calls(*TRAINING_CALLS), None) for each in used)
            is_named = re.search(r"train|fine_?tun|sft", name), re.search(r"main|^run", name)
            order = (not trains, not is_named[0], not is_named[1], name != "train")
            return not script.is_runnable, *order, len(script.path.parts), script.path

        scripts = (s for s in self.scripts.values() if not NOT_AN_ENTRY.fullmatch(s.path.stem))
        return sorted(scripts, key=rank)

    def used_by(self, entry: Script) -> list[Script]:
        """Return the script, and those of the project that it imports, however indirectly."""
        found = {entry.path: entry}
        for script in (waiting := [entry]):
            for name in sorted(script.imports):
                for path in self.find(name, script):
                    if path not in found:
                        waiting.append(found.setdefault(path, self.scripts[path]))
        return waiting

    def find(self, name: str, importer: Script) -> Iterator[Path]:
        """Yield the project's files that an import loads."""
        parts, level = name.lstrip(".").split("."), len(name) - len(name.lstrip("."))
        tops = importer.path.parents[level - 1 : level] or (
            importer.path.parent,
            Path(),
            Path("src"),
        )
        for top in tops:
            for module in (top.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                files = Path(f"{module}.py"), module / "__init__.py"
                yield from (file for file in files if file in self.scripts)

    def _read(self) -> Iterator[Script]:
        for root, folders, names in os.walk(self.folder):
            here = Path(root).relative_to(self.folder)
            kept = (name for name in folders if not NOT_SEARCHED.fullmatch(name))
            folders[:] = [name for name in kept if not self.not_code.has_folder(here / name)]
            for path in (here / name for name in sorted(names) if name.endswith(".py")):
                file = self.folder / path
                if file.is_file() and not self.not_code.has_file(path):
                    yield Script(path, self._parse(path))

    def _parse(self, path: Path) -> ast.Module:
        """A file that cannot be parsed may still be the entry: its Python may be newer."""
        try:
            with (self.folder / path).open("rb") as file, warnings.catch_warnings(action="ignore"):
                return ast.parse(file.read(LARGEST_BYTES))
        except (OSError, SyntaxError, ValueError, RecursionError):
            self.unreadable.append(path)
            return ast.parse("unknown()")


def keyword(call: ast.Call, *names: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg in names), None)


def argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    return keyword(call, *names) or next(iter(call.args[position:]), None)


def _literal(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _last_name(node: ast.expr) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)
