"""Hide secrets in text: as they are, URL-encoded and in base64."""

import base64
import re
from typing import Iterable, List, Set
from urllib.parse import quote, quote_plus

MASK = "[hidden]"
SHORTEST_BASE64 = 8
"""Fewer characters would turn up by chance."""
BASE64_LINE = 76


def forms(secrets: Iterable[str]) -> List[str]:
    """Return every text that gives one of the secrets away, longest first."""
    found: Set[str] = set()
    for secret in filter(None, secrets):
        data = secret.encode("utf-8", "surrogateescape")
        quoted = {quote(data), quote(data, safe=""), quote_plus(data)}
        lowered = {re.sub("%..", lambda code: code.group().lower(), text) for text in quoted}
        found |= {secret} | quoted | lowered | _in_base64(data)
    return sorted(found, key=lambda text: (-len(text), text))


def hide(text: str, hidden: Iterable[str]) -> str:
    """Mask `hidden`, which `forms` has made."""
    for secret in hidden:
        text = text.replace(secret, MASK)
    return text


def _in_base64(data: bytes) -> Set[str]:
    whole = base64.b64encode(data).decode()
    found = {whole} | {whole[at : at + BASE64_LINE] for at in range(0, len(whole), BASE64_LINE)}
    # Inside a longer text, as in `id:key`, it may start at any of three places in a group.
    for shift, start in enumerate((0, 2, 3)):
        text = base64.b64encode(bytes(shift) + data).decode()
        found.add(text[start : (shift + len(data)) * 8 // 6][:BASE64_LINE])
        found.add(text[start : (shift + len(data)) * 8 // 6])
    found |= {text.replace("+", "-").replace("/", "_") for text in found}
    return {text for text in found if len(text) >= SHORTEST_BASE64}
