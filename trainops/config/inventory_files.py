"""Which files Ansible will read for an inventory, and whether it can safely read them."""

import codecs
import os
import re
from collections.abc import Iterator
from configparser import RawConfigParser
from pathlib import Path

from trainops.config.inventory_mistakes import check_ini, check_yaml
from trainops.config.text import reading
from trainops.errors import Finding, InputError
from trainops.paths import SOURCE, shown
from trainops_files.text import read_bytes

YAML_SUFFIXES = (".yml", ".yaml", ".json")
VARIABLE_FOLDERS = ("group_vars", "host_vars")
# Ansible tries a file with no suffix as YAML before it tries it as INI.
YAML_OPENING = re.compile(rb"(?m)^(---|\{|[\w-]+:(\s|$))")


def ignored_names() -> bytes:
    """A pattern for the names in an inventory's folder that are not lists of hosts."""
    config = RawConfigParser()
    config.read(SOURCE / "ansible.cfg")
    return config["inventory"]["ignore_patterns"].encode()


def check_files(source: Path, ignored: re.Pattern[bytes]) -> list[Finding]:
    """Return the files' mistakes. Raise them if a file is too big or cannot be parsed."""
    folder = source if source.is_dir() else source.parent
    variables = [
        path
        for name in VARIABLE_FOLDERS
        for path in sorted((folder / name).rglob("*"))
        if path.suffix.lower() in ("", *YAML_SUFFIXES)
        and not (path.name.startswith(".") or path.name.endswith("~"))
        and path.exists()
        and not path.is_dir()
    ]
    files = dict.fromkeys(_host_lists(source, ignored), False) | dict.fromkeys(variables, True)
    findings: list[Finding] = []
    is_readable = True
    for path, holds_variables in files.items():
        try:
            findings += _check(path, holds_variables)
        except InputError as error:
            findings += error.findings
            is_readable = False
    if not is_readable:
        raise InputError(*findings)
    return findings


def _host_lists(source: Path, ignored: re.Pattern[bytes]) -> Iterator[Path]:
    if source.is_dir():
        for path in sorted(source.iterdir()):
            if ignored.search(os.fsencode(path.name)):
                continue
            if not (found := list(_host_lists(path, ignored))) and path.is_dir():
                problem = "holds no list of hosts, and Ansible refuses such a folder"
                raise InputError.at(shown(path), problem, "Move it into the inventory's files/.")
            yield from found
    elif source.exists():
        yield source


def _check(path: Path, holds_variables: bool) -> list[Finding]:
    # Playbooks read these files too, so what Ansible cannot read is refused, not converted.
    name = shown(path)
    if path.suffix not in YAML_SUFFIXES and path.suffix.lower() in YAML_SUFFIXES:
        problem = f"Ansible does not read a {path.suffix} file as YAML"
        raise InputError.at(name, problem, "Rename it to end in .yml.")
    if not path.is_file():
        raise InputError.at(name, "is a pipe or a device", "Put a file in its place.")
    if not holds_variables and _is_program(path):
        return []
    with reading(name):
        raw = read_bytes(path)
    if raw.startswith(b"$ANSIBLE_VAULT") or path.suffix == ".toml":
        return []
    if holds_variables or path.suffix in YAML_SUFFIXES or (not path.suffix and _is_yaml(raw)):
        return check_yaml(_utf8(raw, name), name, holds_variables)
    if raw.startswith(codecs.BOM_UTF8):
        problem = "starts with a byte-order mark, which Ansible takes for part of a host's name"
        raise InputError.at(f"{name}:1", problem, "Save the file as UTF-8 without BOM.")
    # Ansible skips INI comments before decoding them.
    return list(check_ini(_utf8(re.sub(rb"(?<![^\r\n])[#;][^\r\n]*", b"", raw), name), name))


def _is_program(path: Path) -> bool:
    """Whether it is a script or a binary. On a Windows disk, every file is executable."""
    if not os.access(path, os.R_OK | os.X_OK):
        return False
    with path.open("rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF"))


def _is_yaml(raw: bytes) -> bool:
    return bool(YAML_OPENING.search(raw.removeprefix(codecs.BOM_UTF8)))


def _utf8(raw: bytes, name: str) -> str:
    text = raw.decode("utf-8-sig", "surrogateescape")
    if bad := re.search("[\0\udc80-\udcff]", text):
        line = text.count("\n", 0, bad.start()) + 1
        problem = "is not UTF-8, which Ansible needs"
        raise InputError.at(f"{name}:{line}", problem, "Save it as UTF-8.")
    return text
