"""Characters that pass for ASCII, from a Chinese keyboard, a word processor or a web page."""

import re
import unicodedata

INVISIBLE = "\xa0\u2007\u202f\u200b\u2060"
SPACES = INVISIBLE + "\u3000"
PUNCTUATION = "：，。；＝［］【】｛｝“”‘’"
REMEDY = "Replace the full-width punctuation or space with its ASCII form."


def first(text: str, among: str = SPACES + PUNCTUATION) -> str:
    """Name the first lookalike in the text, if any, without quoting what may be a secret."""
    found = re.search(f"[{among}]", text)
    return f"U+{ord(found[0]):04X} ({unicodedata.name(found[0]).lower()})" if found else ""


def in_value(text: str) -> str:
    """As `first`, for free text, in which Chinese punctuation may be intended."""
    is_in_curly_quotes = re.fullmatch("(?s)[“”][^“”]*[“”]|[‘’][^‘’]*[‘’]", text)
    return (
        first(text, INVISIBLE)
        or first(text[:1] + text[-1:], SPACES)
        or (first(text) if is_in_curly_quotes else "")
    )
