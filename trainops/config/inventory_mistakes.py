"""Mistakes in an inventory's text that Ansible passes over, or reports without their cause."""

import ast
import math
import re
from collections.abc import Iterator

from trainops.config import lookalikes
from trainops.config.document import QUOTE_IT, Document, Keys, parse_yaml
from trainops.config.settings import Settings
from trainops.errors import Finding, InputError, did_you_mean
from trainops_files import limits

GROUP_KEYS = ("hosts", "children", "vars")
MAPPING_SETTINGS = {
    name for name, field in Settings.model_fields.items() if isinstance(field.default, dict)
}


def check_yaml(text: str, name: str, holds_variables: bool) -> list[Finding]:
    # JSON may be indented with tabs, and has none inside its strings.
    document = parse_yaml(text.replace("\t", " ") if name.endswith(".json") else text, name)
    top = document.data if isinstance(document.data, dict) else {}
    if holds_variables:
        _check_variables(document, top, ())
    elif "plugin" not in top:
        for group, entries in top.items():
            _check_group(document, entries, (group,))
    return document.findings


def _check_group(document: Document, group: object, keys: Keys) -> None:
    document.expect_mapping(keys)
    for key, entries in group.items() if isinstance(group, dict) else ():
        here = (*keys, key)
        if key not in GROUP_KEYS:
            remedy = f"{did_you_mean(key, GROUP_KEYS)}A group has hosts, children and vars."
            document.report(here, "is skipped by Ansible", remedy)
        elif key == "vars":
            _check_variables(document, entries, here)
        elif key == "children" and isinstance(entries, dict):
            for child, inner in entries.items():
                _check_group(document, inner, (*here, child))
        elif key == "hosts" and isinstance(entries, dict | str):
            for host, own in entries.items() if isinstance(entries, dict) else [(entries, None)]:
                document.findings += _check_host(host, document.where((*here, host)))
                _check_variables(document, own, (*here, host))


def _check_variables(document: Document, variables: object, keys: Keys) -> None:
    document.expect_mapping(keys)
    for key in variables if isinstance(variables, dict) else ():
        if key in MAPPING_SETTINGS:
            document.expect_mapping((*keys, key))
        document.findings += _check_name(key, document.where((*keys, key)))


def _check_name(variable: str, where: str) -> Iterator[Finding]:
    if variable.lower().startswith("ansible_") and not variable.islower():
        problem = f"{variable} means nothing to Ansible, where names are case-sensitive"
        yield Finding(where, problem, f"Write {variable.lower()}.")


def _check_host(pattern: str, where: str) -> Iterator[Finding]:
    ranges = re.findall(r"\[(\d{0,99}):(\d{1,99})(?::(\d{1,99}))?\]", pattern)
    counts = [
        (int(last) - int(first or 0)) // (int(by or 1) or 1) + 1 for first, last, by in ranges
    ]
    if math.prod(counts) > limits.HOSTS_IN_A_RANGE:
        problem = f"the range stands for more than {limits.HOSTS_IN_A_RANGE:,} hosts"
        raise InputError.at(where, problem, "Check its ends.")
    if re.search("[,;=]", pattern):
        problem = "Ansible takes a comma, a semicolon or = for part of the host's name"
        yield Finding(where, problem, "Give each host a line, with spaces before its variables.")


def check_ini(text: str, name: str) -> Iterator[Finding]:
    seen: dict[tuple[str, str], int] = {}
    addresses: dict[str, str] = {}
    section = ""
    for number, line in enumerate(text.splitlines(), start=1):
        where = f"{name}:{number}"
        if not line.strip() or line.lstrip().startswith(("#", ";")):
            continue
        header = re.match(r"\s*\[(.*?)\]", line)
        _refuse_lookalikes(line.strip(), where, section.endswith(":vars") and not header)
        if header:
            section = header[1]
        elif ":" not in section:
            yield from _check_host_line(_bare(line), where)
            host = re.match(r"\s*([\w.-]+)\s.*\bansible_host=(\S+)", line)
            if host and addresses.setdefault(host[1], host[2]) != host[2]:
                yield Finding(
                    where, f"{host[1]} has two addresses", "Give each machine its own name."
                )
        elif section.endswith(":vars") and (assignment := re.match(r"\s*(\w+)\s*=(.*)", line)):
            key, value = assignment[1], assignment[2].strip()
            yield from _check_name(key, where)
            if (first := seen.setdefault((section, key), number)) != number:
                yield Finding(
                    where, f"{key} is set twice", f"Keep one. The other is on line {first}."
                )
            if re.search(r"\s[#;]", value) and not _is_literal(value):
                problem = f"{key} has a comment after it, which Ansible takes for part of the value"
                yield Finding(where, problem, "Give the comment its own line, or quote the value.")


def _bare(line: str) -> str:
    """Remove the line's comment, and whatever is in quotes."""
    return re.sub(r"'.*?'|\"(\\.|[^\"\\])*\"|#.*", "", line)


def _refuse_lookalikes(line: str, where: str, is_variable: bool) -> None:
    key, _, value = _bare(line).partition("=")
    if is_variable:
        odd = lookalikes.first(key.strip()) or lookalikes.in_value(value.strip())
    else:
        odd = lookalikes.first(key + value)
    if odd:
        problem = f"the line holds {odd}, which Ansible takes for part of the text"
        raise InputError.at(where, problem, f"{lookalikes.REMEDY} {QUOTE_IT}")


def _check_host_line(line: str, where: str) -> Iterator[Finding]:
    for host in line.split()[:1]:
        yield from _check_host(host, where)
    if "\\" not in line and any("=" not in word for word in line.split()[1:]):
        remedy = "Write it like NAME ansible_host=ADDRESS. A title or a note starts with #."
        raise InputError.at(where, "Expected key=value after the host's name", remedy)
    for variable in re.findall(r"\s(\w+)=", line):
        yield from _check_name(variable, where)
    if re.search(r"\sansible_\w+=\S*[,;](\s|$|ansible_)", line):
        problem = "Ansible takes a comma or a semicolon after a value for part of it"
        yield Finding(where, problem, "Separate a host's variables by spaces alone.")
    if re.search(r"[\w.:]\\\w", line):
        problem = "Ansible drops a backslash that is not in quotes"
        yield Finding(where, problem, "Write the path with /, or quote the value.")


def _is_literal(value: str) -> bool:
    try:
        ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return False
    return True
