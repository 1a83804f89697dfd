"""Reads a rendered Dockerfile, if it is plain enough to be carried out with no Docker.

That is one FROM, then COPY of whole folders and ENV with no quotes, and last the import test.
"""

import json
import re
from dataclasses import dataclass
from typing import Self

PATH = r"[\w-][\w.-]*"
FROM = re.compile(r"FROM (\S+)")
COPY = re.compile(rf"COPY (\w+)/ (/(?:{PATH}/)*)", re.ASCII)
PLAIN = r"(?:[\w/:.,=@+-]|\$[A-Za-z_]\w*+|\$\{\w+\})"
ENV = re.compile(rf"ENV(?: \w+=(?:{PLAIN}|\$\{{\w+:\+{PLAIN}*\}})*)+", re.ASCII)
IMPORT_TEST = re.compile(r'RUN (\["python", "-c", "import [\w.]+"\])')
DIRECTIVE = re.compile(r"\s*#\s*(syntax|escape)\s*=", re.IGNORECASE)
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Instructions:
    base: str
    copies: list[tuple[str, str]]
    """Each is a folder of the context and its place in the image, and becomes a layer."""
    env_lines: list[str]
    import_test: list[str] | None
    """It cannot run here, so a runner does that before the first job."""

    @classmethod
    def of(cls, dockerfile: str) -> Self | None:
        lines = [line.strip() for line in dockerfile.splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
        if DIRECTIVE.match(dockerfile) or not (lines and (base := FROM.fullmatch(lines.pop(0)))):
            return None
        if test := IMPORT_TEST.fullmatch(lines[-1] if lines else ""):
            lines.pop()
        copies = [(copy[1], copy[2]) for copy in map(COPY.fullmatch, lines) if copy]
        env_lines = list(filter(ENV.fullmatch, lines))
        if len(copies) + len(env_lines) < len(lines):
            return None
        return cls(base[1], copies, env_lines, json.loads(test[1]) if test else None)

    def env_over(self, inherited: list[str]) -> list[str]:
        """Return the image's variables, given the base image's."""
        env = dict(item.partition("=")[::2] for item in inherited)
        env.setdefault("PATH", DEFAULT_PATH)
        for line in self.env_lines:
            pairs = (word.partition("=") for word in line.split()[1:])
            env |= {name: _expanded(value, env) for name, _, value in pairs}
        return [f"{name}={value}" for name, value in env.items()]


def _expanded(text: str, env: dict[str, str]) -> str:
    chosen = re.sub(rf"\$\{{(\w+):\+({PLAIN}*)\}}", lambda m: m[2] if env.get(m[1]) else "", text)
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda match: env.get(match[1] or match[2], ""), chosen)
