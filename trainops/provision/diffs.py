"""The old and new values of settings, for --diff, with secrets masked."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MASK = "********"
# Everything under a key of the first kind is secret. Of the second kind, only its own value is.
SECRET_SECTION = re.compile(r"pass(?:w|phrase|$)|secret|token|credential|header", re.IGNORECASE)
SECRET_KEY = re.compile(r"auth|key$|pwd", re.IGNORECASE)
SECRETS_IN_TEXT = re.compile(
    # A login before an @. A proxy's address may have no scheme, and a token has no user.
    r"((?:://|^)[^/:@\s]*:|://)[^/\s]+(?=@(?!sha256:))"
    r"|((?:pass(?:word|wd)?|pwd|secret|token|key|auth|sig(?:nature)?)=)[^\s,&\"]+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Difference:
    """One setting that changes. None stands for a setting that is not there."""

    keys: tuple[str, ...]
    old: Any
    new: Any

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    def shown(self, secrets: Sequence[str] = ()) -> tuple[str, str]:
        """The old and the new value as text, with secrets masked."""

        def text(value: Any) -> str:
            if value is None:
                return "unset"
            return json.dumps(_masked(value, self.keys, secrets), ensure_ascii=False, default=str)

        old, new = text(self.old), text(self.new)
        return old, f"{new} (changed)" if new == old else new


def differences(
    old: Mapping[str, Any], new: Mapping[str, Any], keys: tuple[str, ...] = ()
) -> Iterator[Difference]:
    """Compare two trees of settings, leaf by leaf."""
    for key in {**new, **old}:
        before, after, here = old.get(key), new.get(key), (*keys, str(key))
        if before == after:
            continue
        if (before or after) and all(isinstance(side, dict | None) for side in (before, after)):
            yield from differences(before or {}, after or {}, here)
        else:
            yield Difference(here, before, after)


def as_diff(title: str, found: Sequence[Difference], secrets: Sequence[str] = ()) -> dict[str, str]:
    """Ansible's before and after. Unchanged settings are left out, since any may be a secret."""
    before = after = ""
    for difference in found:
        old, new = difference.shown(secrets)
        before += "" if difference.old is None else f"{difference.name} = {old}\n"
        after += "" if difference.new is None else f"{difference.name} = {new}\n"
    return {"before_header": title, "after_header": title, "before": before, "after": after}


def mask_text(text: str, secrets: Iterable[str]) -> str:
    """Mask the given secrets, passwords in URLs, and options such as `password=VALUE`."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return SECRETS_IN_TEXT.sub(lambda found: (found[1] or found[2]) + MASK, text)


def _masked(value: Any, keys: tuple[str, ...], secrets: Sequence[str]) -> Any:
    if isinstance(value, dict):
        names = {key: key for key in value} | {"value": value.get("name")}  # As in a pod's env.
        return {key: _masked(value[key], (*keys, str(names[key])), secrets) for key in value}
    if isinstance(value, list):
        flags = ((item,) if str(item).startswith("--") else () for item in ["", *value])
        pairs = zip(flags, value, strict=False)  # A flag names the word after it.
        return [_masked(item, (*keys, *flag), secrets) for flag, item in pairs]
    if isinstance(value, bool):
        return value
    if SECRET_KEY.search(keys[-1]) or any(SECRET_SECTION.search(key) for key in keys):
        return MASK
    return mask_text(value, secrets) if isinstance(value, str) else value
