"""Static checks of a project's Python and shell files, which report all mistakes at once."""

import ast
import builtins
import os
import re
import shlex
from typing import Dict, Iterator, List, Optional, Set, Tuple

from trainops_paddle_v1.errors import Mistake, Place, explained, undefined
from trainops_paddle_v1.flags import check_name
from trainops_paddle_v1.loading import MODULES

SLASHES = re.compile(rb"^[ \t]*//")


def lint_python(path: str) -> Iterator[Mistake]:
    """An undefined name is only a warning where the training may never reach it."""
    with open(path, "rb") as file:
        lines = file.read().splitlines()
    for number, line in enumerate(lines, 1):
        if SLASHES.match(line):
            yield Mistake("// is not a comment in Python", "Remove it, or use #.", (path, number))
    try:
        tree = ast.parse(b"\n".join(SLASHES.sub(b"#", line) for line in lines), path)
    except (SyntaxError, ValueError) as error:
        mistake = explained(error, path)
        if not b"".join(lines).isascii() and "decode" in mistake.problem + str(error):
            mistake.remedy = "Save it as UTF-8."
        yield mistake
        return
    known, offered = _names(tree)
    objs = [
        node.value for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "obj"
    ]
    conditional = _conditional(tree)
    for node in ast.walk(tree):
        if known is not None and isinstance(node, ast.Name) and node.id not in known:
            mistake = undefined(node.id, offered, (path, node.lineno))
            if node in objs:
                mistake.problem = "obj={} is not in quotes".format(node.id)
                mistake.remedy = "Write obj='{}'.".format(node.id)
            if node in conditional:
                mistake.severity = "warning"
            yield mistake


def _names(tree: ast.AST) -> Tuple[Optional[Set[str]], List[str]]:
    """The names that the file defines (None if unknown), and those that it imports from v1."""
    known, offered = {*vars(builtins), "__file__", "get_config_arg"}, []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            if node.module not in MODULES:
                return None, []
            offered += list(MODULES[node.module])
        elif isinstance(node, ast.alias):
            known.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            known.add(node.id)
        elif isinstance(node, ast.arg):
            known.add(node.arg)
        else:  # Functions, classes and caught exceptions.
            known.add(str(getattr(node, "name", "")))
    return known | set(offered), offered


def _conditional(tree: ast.AST) -> Set[ast.AST]:
    """Return the nodes that may never run: those in a branch, a handler or a function's body."""
    found: Set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, (ast.If, ast.IfExp, ast.Try, ast.FunctionDef, ast.Lambda)):
            for field in ("body", "orelse", "handlers"):
                part = getattr(node, field, [])
                for each in part if isinstance(part, list) else [part]:
                    found.update(ast.walk(each))
    return found


def lint_script(path: str) -> Tuple[List[Mistake], List[Tuple[Place, List[str]]]]:
    """Return a script's mistakes, and the flags of each `paddle train` that can be resolved."""
    with open(path, "rb") as file:
        text = file.read().decode("utf-8", "replace")
    mistakes, commands = [], []
    if "\r" in text or text.startswith("\ufeff"):
        remedy = "Save it as plain UTF-8, with Unix line ends."
        mistakes.append(Mistake("was saved for Windows, which bash cannot read", remedy, (path, 1)))
    variables: Dict[str, str] = {}
    command, start = "", 0
    for number, line in enumerate([*text.splitlines(), ""], 1):
        ending = re.search(r"\\(\s+(#.*)?)?$", line)
        if ending and ending.group(1) and not line.lstrip().startswith("#"):
            remedy = "Nothing may follow the backslash. Move any comment above the command."
            mistakes.append(Mistake("the command ends at this backslash", remedy, (path, number)))
        command, start = command + (line[: ending.start()] if ending else line), start or number
        if re.match(r"[^#]*\bpaddle\s+train\b", command):
            mistakes += _unknown_flags(re.split(r"[#|>;]", line)[0], (path, number))
        if not ending:
            flags = _follow(command, variables)
            commands += [((path, start), flags)] if flags is not None else []
            command, start = "", 0
    return mistakes, commands


def _unknown_flags(line: str, place: Place) -> Iterator[Mistake]:
    for word in re.findall(r"(?<!\S)--\w+", line):
        try:
            check_name(word, place)
        except Mistake as mistake:
            yield mistake


def _follow(command: str, variables: Dict[str, str]) -> Optional[List[str]]:
    def value(found: "re.Match[str]") -> str:
        return variables.get(found.group(1) or found.group(2), found.group())

    try:
        words = shlex.split(re.sub(r"\$(?:\{(\w+)\}|(\w+))", value, command), comments=True)
    except ValueError:
        return None
    if len(words) == 1 and re.match(r"\w+=", words[0]):
        name, _, text = words[0].partition("=")
        variables[name] = text
    if [os.path.basename(word) for word in words[:2]] != ["paddle", "train"]:
        return None
    end = next((n for n, word in enumerate(words) if re.match(r"\d?[>|&;]", word)), len(words))
    flags = [word for word in words[2:end] if not word.startswith("--save_dir=")]
    return None if any(sign in "".join(flags) for sign in "$`") else flags
