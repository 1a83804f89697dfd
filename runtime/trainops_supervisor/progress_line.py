"""The current step and loss in any job's log line, told from other numbers by the words around."""

import math
import re
from typing import Dict

from trainops_supervisor import metrics

NAMES = re.compile("train_loss_(?:step|epoch)|step|" + metrics.LOSS_NAME)
"""Finds, in a line in lower case, every name that `progress` could return."""
# MindSpore prints `step: 10, loss is 0.3`.
_PAIR = re.compile(
    r"""(?<![a-z0-9_/.-])(?P<name>step|{})(?:['"]?\s*[=:\uff1a]|(?<=\d,\sloss)\sis)\s*{}""".format(
        metrics.LOSS_NAME, metrics.NUMBER
    ),
    re.I | re.X,
)
# What is said of a number is its clause: the text since the last separator or the last value.
_CLAUSE_END = re.compile(
    r"""(?i)[,;|\t\uff0c]|\s-\s"""
    r"""|[=:]\s*(?:[\w.]+\()?['"]?[-+.]?(?:\d|nan\b|inf\b|none\b)[\w./+-]*"""
)
_NOT_CURRENT = re.compile(
    r"(?i)(?<![\w/.-])(?:(?<!new )best(?:[_-](?:so-far|val|valid|eval|test|train))?|lowest|prev"
    r"|previous|initial|if|when|whenever|unless|until|whether|once|should|would|will|e\.g\."
    r"|abort on|stop on)(?![\w/-]|\.py)|最[佳优好小低]"
)
# What follows these on the line is not current either, up to a bar or a closing bracket.
_HEADING = re.compile(
    r"""(?i)(?:(?<!new\s)\bbest\b[a-z\s-]*[:=({][\s({'"]*[a-z_]+['"]?\s*[=:]|\bbest\sso\sfar\s-"""
    r"|^(?:(?!epoch|step|new|sav).)*\bbest\s(?:epoch|step|model|checkpoint|result)\b"
    r"""|\bNamespace\(|scheduler['"]?[:=]\s*\{)[^|)}]*$"""
)
_OTHER_LOSS = re.compile(r"(?i)\b(?:packet|min|minimum|max|maximum|target|data|power|path)\s*$")
_OTHER_STEP = re.compile(
    r"(?i)(?:(?:lr|scheduler|schedule|learning.rate|warm.?up|decay)"
    r"|\b(?:per|every|max|min|target|total|save|accumulation))\W*$"
)
# After the number: a unit that is not the next field's name, arithmetic, or a sentence's verb.
_NOT_A_READING = re.compile(
    r"(?i)%|\s?(?:s|ms|us|sec|secs|seconds)\b(?![/\w]*\s*[=:])|\s\*\s[a-z]"
    r"|\s(?:means|indicates|will|would|stops|aborts|triggers|causes)\b"
)
_MARKED_BEST = re.compile(r"(?i)\s*[(\[]best")
_HELD_OUT = re.compile(r"(?i)\b(?:val|valid|validation|eval|test|dev)\b")
_PART_OF_LOSS = re.compile(r"(?i)\b(?!(?:train|training|total|avg|average|mean)\s*$)[a-z_]+\s*$")
# transformers leaves NaN out of the loss that it logs, so that of a diverged model reads as 0.
_HIDDEN_NAN = re.compile(r"'?, 'grad_norm': '?(?:nan|inf)")


def progress(line: str) -> Dict[str, float]:
    """Return the step and the loss that a line gives, as in `step = 100, loss: 0.3`."""
    found: Dict[str, float] = {}
    ranks: Dict[str, int] = {}
    for match in _PAIR.finditer(line):
        name, value = match.group("name"), metrics.value_of(match)
        before = line[max(match.start() - 200, 0) : match.start()]
        clause = _CLAUSE_END.split(before)[-1]
        if _NOT_A_READING.match(line, match.end()) or _NOT_CURRENT.search(clause):
            continue
        if re.search("(?i)best|namespace|scheduler", before) and _HEADING.search(before):
            continue
        if name.lower() == "step":
            is_count = abs(value) < 2**63 and value.is_integer() and "[" not in match.group()
            if is_count and not _OTHER_STEP.search(clause):
                found[name] = value
        elif not _OTHER_LOSS.search(clause):
            if value == 0 and _HIDDEN_NAN.match(line, match.end()):
                value = math.nan
            rank = 0 if _MARKED_BEST.match(line, match.end()) else _rank(clause, value)
            if rank > ranks.get(name, -1) or rank == ranks.get(name) == 2:
                found[name], ranks[name] = value, rank
    return found


def _rank(clause: str, value: float) -> int:
    """Of several losses on a line, a NaN wins, then the whole, a part, and a held-out one."""
    if _HELD_OUT.search(clause):
        return 0
    if not math.isfinite(value):
        return 3
    return 1 if _PART_OF_LOSS.search(clause) else 2
