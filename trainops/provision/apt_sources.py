"""What apt knows of a source and does not print: its login, its key and whether it is trusted."""

import hashlib
import re
from email import message_from_string
from pathlib import Path

from trainops import paths
from trainops.images.mirrors import without_logins

KEPT = ("signed-by", "trusted", "check-valid-until")


def line_for(entry: str, address: str, suite: str, component: str) -> str:
    """`entry` is FILE:NUMBER, which counts the lines of a .list and the stanzas of a .sources."""
    file, _, number = entry.rpartition(":")
    text = Path(file).read_text(errors="replace")
    read = _stanza if file.endswith(".sources") else _line
    addresses, options = read(text, int(number) - 1)
    same = (own for own in addresses if without_logins(own).rstrip("/") == address.rstrip("/"))
    with_login = next((own for own in same if own != without_logins(own)), address)
    kept = " ".join(f"{name}={options[name]}" for name in KEPT if options.get(name))
    return " ".join(["deb", *[f"[{kept}]"] * bool(kept), with_login, suite, component])


def _line(text: str, index: int) -> tuple[list[str], dict[str, str]]:
    line = text.split("\n")[index]
    return line.split(), dict(re.findall(r"([\w-]+)=([^\s\]]+)", line.partition("]")[0]))


def _stanza(text: str, index: int) -> tuple[list[str], dict[str, str]]:
    stanzas = re.split(r"\n\s*\n", re.sub(r"(?m)^#.*\n?", "", text).strip())
    fields = {name.lower(): value for name, value in message_from_string(stanzas[index]).items()}
    if "BEGIN PGP" in (key := fields.get("signed-by", "")):
        fields["signed-by"] = str(_key_file(key))
    options = {name: ",".join(value.split()) for name, value in fields.items()}
    return fields.get("uris", "").split(), options


def _key_file(inline: str) -> Path:
    """A one-line source cannot hold a key."""
    key = re.sub(r"(?m)^[ \t]+(\.$)?", "", inline).strip() + "\n"
    file = paths.cache() / "trust" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.asc"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(key)
    return file
