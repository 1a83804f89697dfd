"""How this copy of trainops got here: as a checkout, or from a wheel."""

import re
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
IS_CHECKOUT = not (_PACKAGE / "share").is_dir()
# Playbooks, roles, templates, runtime/ and the examples. Both kinds lay them out alike.
SOURCE = _PACKAGE.parent if IS_CHECKOUT else _PACKAGE / "share"
# A workspace's link to SOURCE.
LINK = "toolkit"


def program() -> str:
    """What the user types before a task's name."""
    return "invoke" if IS_CHECKOUT and Path(sys.argv[0]).name != "trainops" else "trainops"


def worded(hint: str) -> str:
    """Fit a hint, written for a checkout, to this installation.

    It rewrites `invoke TASK`, in backquotes or after a colon, and paths of our pages and playbooks.
    """
    if not IS_CHECKOUT:
        ours = r"(?<![\w./-])(?:docs|playbooks)/[\w./-]*\w"
        hint = re.sub(ours, lambda m: f"{LINK}/{m[0]}" if (SOURCE / m[0]).is_file() else m[0], hint)
    return re.sub(r"(`|: )invoke (?=[a-z])", rf"\1{program()} ", hint)
