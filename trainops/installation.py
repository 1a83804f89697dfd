"""How this copy of trainops got here: as a checkout, or from a wheel."""

import re
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
IS_CHECKOUT = not (_PACKAGE / "share").is_dir()
# Playbooks, roles, templates, runtime/ and the examples. Both kinds lay them out alike.
SOURCE = _PACKAGE.parent if IS_CHECKOUT else _PACKAGE / "share"


def program() -> str:
    """What the user types before a task's name."""
    return "invoke" if IS_CHECKOUT and Path(sys.argv[0]).name != "trainops" else "trainops"


def worded(hint: str) -> str:
    """Hints are written with `invoke TASK`, in backquotes or after a colon."""
    return re.sub(r"(`|: )invoke (?=[a-z])", rf"\1{program()} ", hint)
