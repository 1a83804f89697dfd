"""How this machine reaches a job's own packages: its indexes, logins and files. Never stored.

A lock has each URL in its public form, with no login, and each file as `file:PATH`, from the
job's folder. They are completed only on their way to uv or pip, and never on a command line.
"""

import base64
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from trainops.errors import InputError

VARIABLE = re.compile(r"\$\{(\w+)\}")
# An SSH user with no password is part of the address. A password may itself hold an @.
LOGIN = re.compile(r"(?<=://)(?:(?<!ssh://)|(?=[^/\s@]*:[^/\s]*@))([^/\s]*)@")
TOKEN = re.compile(
    r"(?i)(?:(?<=[?&])[\w-]*(?:token|key|sig|secret|pass|credential|auth)[\w-]*=|(?<=/t/)(?=\w\w-))"
    r"([^&#/\s\"']+)"
)
URL = re.compile(r"[\w+]+://[^\s\"]+")
FILE = "file:"


def public(text: str) -> str:
    """The text with no login or token in its URLs."""
    return _without(text, keep_variables=False)


def without_passwords(text: str) -> str:
    """As `public`, but a password that is only a ${VARIABLE} stays."""
    return _without(text, keep_variables=True)


def _without(text: str, keep_variables: bool) -> str:
    def removed(match: re.Match[str]) -> str:
        if keep_variables and VARIABLE.fullmatch(match[1].rpartition(":")[2]):
            return match[0]
        return "" if match.re is LOGIN else match[0].removesuffix(match[1]) + "hidden"

    return URL.sub(lambda url: TOKEN.sub(removed, LOGIN.sub(removed, url[0])), text)


def file_url(name: str) -> str:
    return FILE + quote(name)


@dataclass(frozen=True)
class SourceProject:
    """A package whose source is part of the job's code."""

    path: str
    extras: tuple[str, ...] = ()
    name: str = ""
    version: str = ""
    """Empty if only its build backend can describe it."""
    roots: tuple[str, ...] = ()
    entry_points: str = ""
    has_unread_dependencies: bool = False


@dataclass(frozen=True)
class Access:
    """No field is compared: it never makes two locks differ."""

    options: list[tuple[str, str]] = field(default_factory=list, compare=False)
    """pip's options, each with its public value."""
    written: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Each public URL as the job's files have it."""
    places: dict[str, Path] = field(default_factory=dict, compare=False)
    """Where each path of the job's files leads."""
    projects: list[SourceProject] = field(default_factory=list, compare=False)

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]

    def starting_with(self, index: str) -> Self:
        """The same, with this index before all others."""
        options = [("--extra-index-url", index), *self.options]
        return replace(self, options=options) if index else self

    def variables(self) -> dict[str, str]:
        """For uv: the job's indexes and links, and then those of this shell."""

        def joined(name: str, option: str, separator: str) -> str:
            own = map(self.complete, self.values(option))
            return separator.join(filter(None, [*own, os.environ.get(name)]))

        found = {
            "UV_INDEX": joined("UV_INDEX", "--extra-index-url", " "),
            "UV_FIND_LINKS": joined("UV_FIND_LINKS", "--find-links", ","),
            "UV_INSECURE_HOST": joined("UV_INSECURE_HOST", "--trusted-host", " "),
        }
        for index in self.values("--index-url")[-1:]:
            found |= dict.fromkeys(("UV_DEFAULT_INDEX", "UV_INDEX_URL"), self.complete(index))
        if self.values("--extra-index-url"):
            # An index is left only if none of its versions fits, so no stranger outranks it.
            found["UV_INDEX_STRATEGY"] = "unsafe-first-match"
        if self.values("--no-index"):
            found["PIP_NO_INDEX"] = "1"
        return {name: value for name, value in found.items() if value} | self._git_logins()

    def uv_options(self) -> list[str]:
        binary = [f"{name}={value}" for name, value in self.options if name.endswith("-binary")]
        flags = {"--pre": "--prerelease=allow", "--no-index": "--no-index"}
        return binary + [flags[name] for name in flags if self.values(name)]

    def complete(self, url: str) -> str:
        """A public URL, as uv and pip need it."""
        if url.startswith(FILE) and not url.startswith("file://"):
            name = unquote(url.removeprefix(FILE))
            if name not in self.places or not self.places[name].exists():
                remedy = "Put it back, or take the job's packages from a bundle."
                raise InputError.at("requirements", f"{name} does not exist", remedy)
            return self.places[name].as_uri()
        url = url if url.startswith("git+") else self.written.get(url, url)
        url = LOGIN.sub(lambda login: quote(self._expanded(login[1]), safe="%:") + "@", url)
        return self._expanded(url)

    def complete_line(self, line: str) -> str:
        """A requirement, with its URL completed if it has one."""
        name, url, rest = split_url(line)
        return f"{name}{self.complete(url)}{rest}" if url else line

    def public_line(self, line: str) -> str:
        """Undo `complete_line`, for a requirement that uv has pinned."""
        name, url, rest = split_url(public(line))
        known = {place.as_uri(): file_url(path) for path, place in self.places.items()}
        for each in filter(VARIABLE.search, self.written):
            expanded = public(os.path.expandvars(each))
            known |= {_repository(expanded): _repository(each), expanded: each}
        start = _repository(url)
        return f"{name}{known.get(_same_quoting(start), start)}{url.removeprefix(start)}{rest}"

    def hide(self, output: str) -> str:
        """A program's output with none of the job's passwords, tokens or variables."""
        text = " ".join(self.written.values())
        logins = [login.rpartition(":")[2] for login in LOGIN.findall(text)]
        secrets = {*logins, *TOKEN.findall(text)}
        secrets |= {os.environ.get(name, "") for name in VARIABLE.findall(text)}
        secrets |= {form(each) for each in secrets for form in (quote, unquote)}
        for secret in sorted((each for each in secrets if len(each) > 3), key=len, reverse=True):
            output = output.replace(secret, "***")
        return public(output)

    def _git_logins(self) -> dict[str, str]:
        """Settings for git, as variables. uv would put a URL's login on git's command line."""
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        found: dict[str, str] = {}
        for url, written in self.written.items():
            if url.startswith("git+http") and (login := LOGIN.search(written)):
                user, _, password = unquote(self._expanded(login[1])).partition(":")
                basic = base64.b64encode(f"{user}:{password}".encode()).decode()
                repository = _repository(self._expanded(url)).removeprefix("git+")
                if (key := f"http.{repository}.extraHeader") not in found.values():
                    found[f"GIT_CONFIG_KEY_{count}"] = key
                    found[f"GIT_CONFIG_VALUE_{count}"] = f"Authorization: Basic {basic}"
                    found["GIT_CONFIG_COUNT"] = str(count := count + 1)
        return found

    def _expanded(self, text: str) -> str:
        named = VARIABLE.findall(" ".join(self.written.values()))
        for name in set(VARIABLE.findall(text)).intersection(named):
            if not os.environ.get(name):
                problem = f"use ${{{name}}}, which is not set"
                raise InputError.at("requirements", problem, f"Export {name} in this shell.")
            text = text.replace(f"${{{name}}}", os.environ[name])
        return text


def split_url(line: str) -> tuple[str, str, str]:
    """Split `NAME @ URL ; MARKER`, or a URL alone, into what is before the URL, it and the rest."""
    found = re.fullmatch(r"([\w.-]+ *(?:\[[^]]*\])? *@ *|)((?:[\w+]+://|file:|\$\{)\S+)(.*)", line)
    return (found[1], found[2], found[3]) if found else (line, "", "")


def _repository(url: str) -> str:
    """A git URL without its revision. Any other is returned whole."""
    found = re.match(r"git\+\w+://[^/]*/[^@#]*", url)
    return found[0] if found else url


def _same_quoting(url: str) -> str:
    is_file = url.startswith("file:///")
    return Path(unquote(url.removeprefix("file://"))).as_uri() if is_file else url
