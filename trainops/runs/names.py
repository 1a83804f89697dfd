"""Run ids. They are valid in file names and, with a role after them, as Kubernetes names."""

import hashlib
import re
import secrets

from trainops.runs.record import now

LONGEST = 40


def slug(text: str, length: int) -> str:
    """Reduce text to lower-case ASCII that starts with a letter."""
    words = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    return (words if words[:1].isalpha() else f"run-{words}")[:length].strip("-")


def fresh_id(job: str) -> str:
    return f"{slug(job, LONGEST - 21)}-{now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def id_for_name(name: str) -> str:
    """Return the id of the run with this name: the name itself, if that is a valid id."""
    if name == slug(name, LONGEST) and name != "last":
        return name
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()
    return f"{slug(name, LONGEST - 9)}-{digest[:8]}"
