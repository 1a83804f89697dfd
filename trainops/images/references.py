"""Image references, completed as containerd completes them."""

import re
from dataclasses import dataclass
from typing import Self

from trainops.errors import InputError

DEFAULT_REGISTRY = "docker.io"
FORM = re.compile(
    r"(?:(?P<registry>localhost|[\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+)/)?"
    r"(?P<path>[a-z0-9]+(?:[._/-]+[a-z0-9]+)*)"
    r"(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)


@dataclass(frozen=True)
class Reference:
    registry: str
    path: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := FORM.fullmatch(text)):
            remedy = "Write HOST/NAME:TAG, or the path of an archive ending in .tar or .tar.gz."
            raise InputError.at(text, "is not an image reference", remedy)
        registry, path = match["registry"] or DEFAULT_REGISTRY, match["path"]
        if registry == DEFAULT_REGISTRY and "/" not in path:
            path = f"library/{path}"
        return cls(registry, path, match["tag"], match["digest"])

    @property
    def on_hosts(self) -> str:
        """The name on hosts. It has the tag, since an archive cannot keep a registry's digest."""
        if self.digest and not self.tag:
            raise InputError.at(self.to_pull, "has no tag", "Write it as NAME:TAG@sha256:DIGEST.")
        return f"{self.registry}/{self.path}:{self.tag or 'latest'}"

    @property
    def to_pull(self) -> str:
        return f"{self.registry}/{self.path}@{self.digest}" if self.digest else self.on_hosts
