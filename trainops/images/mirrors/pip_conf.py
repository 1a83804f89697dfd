"""Give pip and uv the same package indexes. Neither reads the other's settings."""

import configparser
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from trainops.errors import InputError

PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
LOGIN = ("USERNAME", "PASSWORD")


def settings() -> dict[str, str]:
    """pip's settings from its files and variables, by their names in pip.conf."""
    found: dict[str, str] = {}
    for file in _files():
        config = configparser.RawConfigParser(strict=False)
        try:
            config.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:  # Its text may quote a password.
            remedy = "Fix it. `pip config list` shows the line."
            raise InputError.at(file, "is not a pip.conf", remedy) from error
        for section in filter(config.has_section, ("global", "install")):
            found |= {key.replace("_", "-"): value for key, value in config.items(section)}
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            found[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return found


def variables(of_job: Mapping[str, str] | None = None) -> dict[str, str]:
    """The variables that point both tools at the same indexes. uv's own variables win.

    `of_job` are variables of uv's that take the place of this shell's.
    """
    pip, own = settings(), {**os.environ, **(of_job or {})}.get
    index = own("UV_DEFAULT_INDEX") or own("UV_INDEX_URL") or pip.get("index-url", "")
    extra = f"{own('UV_INDEX', '')} {own('UV_EXTRA_INDEX_URL', '')}".split()
    pips_extra = list(filter(_is_there, pip.get("extra-index-url", "").split()))
    links = [*filter(None, own("UV_FIND_LINKS", "").split(","))]
    links += filter(_is_there, pip.get("find-links", "").split())
    insecure = f"{own('UV_INSECURE_HOST', '')} {pip.get('trusted-host', '')}".strip()
    # uv would stop at the first index that knows a name, and pip looks in all of them.
    strategy = "unsafe-best-match" if pips_extra else ""
    found = {
        "UV_DEFAULT_INDEX": "" if own("UV_INDEX_URL") else index,
        "UV_EXTRA_INDEX_URL": " ".join([*own("UV_EXTRA_INDEX_URL", "").split(), *pips_extra]),
        "UV_INDEX_STRATEGY": own("UV_INDEX_STRATEGY") or strategy,
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(insecure.split()),
        "SSL_CLIENT_CERT": own("SSL_CLIENT_CERT") or pip.get("client-cert", ""),
        "PIP_INDEX_URL": _address(index),
        "PIP_EXTRA_INDEX_URL": " ".join([*map(_address, extra), *pips_extra]),
        "PIP_FIND_LINKS": " ".join(links),
        # uv trusts a plain-http index that it is given, and pip must be told to.
        "PIP_TRUSTED_HOST": " ".join([*insecure.split(), *_plain_hosts([index, *extra])]),
        "PIP_CLIENT_CERT": own("SSL_CLIENT_CERT", ""),
        **dict.fromkeys(PROXIES, pip.get("proxy", "")),
    }
    return {name: value for name, value in found.items() if value}


def uv_options() -> list[str]:
    """The settings that uv takes only as flags."""
    is_off = settings().get("no-index", "").lower() in ("1", "true", "yes", "on")
    return ["--no-index"] if is_off else []


def _files() -> list[Path]:
    """pip's configuration files. Later ones override earlier ones."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    user = ["~/.pip/pip.conf", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/pip/pip.conf"]
    names = [*(f"{folder}/pip/pip.conf" for folder in shared), "/etc/pip.conf"]
    names += [] if named and Path(named).exists() else user
    return [Path(name).expanduser() for name in (*names, f"{sys.prefix}/pip.conf", named) if name]


def _is_there(place: str) -> bool:
    """Whether it is a URL or an existing folder. pip skips a missing one, and uv fails."""
    is_remote = "://" in place and not place.startswith("file:")
    return is_remote or Path(unquote(place.removeprefix("file://"))).exists()


def _address(index: str) -> str:
    """Turn uv's NAME=URL into a URL, with the login in UV_INDEX_NAME_USERNAME and _PASSWORD."""
    if not (named := re.fullmatch(r"([\w.-]+)=(\w+://)(.*)", index)):
        return index
    key = re.sub(r"\W", "_", named[1]).upper()
    login = [quote(os.environ.get(f"UV_INDEX_{key}_{part}", ""), safe="") for part in LOGIN]
    return f"{named[2]}{':'.join(login) + '@' if any(login) else ''}{named[3]}"


def _plain_hosts(indexes: list[str]) -> list[str]:
    parts = (urlsplit(_address(index)) for index in indexes)
    return [part.netloc.rpartition("@")[2] for part in parts if part.scheme == "http"]
