"""The address of a Hugging Face repository: `hf://[datasets/]OWNER/NAME[@REVISION][?files=...]`."""

import re
from dataclasses import dataclass
from typing import Self

from trainops.config.schema import Mistake

COMMIT = re.compile(r"[0-9a-f]{40}")
WORD = r"\w(?:[\w.-]{0,94}\w)?"
ADDRESS = re.compile(
    rf"(?i:hf)://(?:(?P<kind>dataset|model)s/)?(?P<repository>(?:{WORD}/)?{WORD})/?"
    r"(?:@(?P<revision>\w[\w.+-]*(?:/\w[\w.+-]*)*))?(?:\?files=(?P<files>.*[^,\s].*))?",
    re.ASCII,
)


@dataclass(frozen=True)
class HubAddress:
    repository: str
    kind: str = "model"
    revision: str = "main"
    """A branch, a tag or a commit."""
    files: tuple[str, ...] = ()
    """Patterns that replace the default choice of files."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = ADDRESS.fullmatch(text)
        if match is None or re.search(r"--|\.\.", match["repository"]):
            remedy = (
                "Write hf://OWNER/NAME or hf://datasets/OWNER/NAME. "
                "@REVISION and then ?files=PATTERN,PATTERN may follow."
            )
            raise Mistake(f'is not the address of a Hugging Face repository ("{text}")', remedy)
        patterns = {each.strip() for each in (match["files"] or "").split(",")} - {""}
        kind, revision = match["kind"] or "model", match["revision"] or "main"
        return cls(match["repository"], kind, revision, tuple(sorted(patterns)))

    @property
    def cache_folder(self) -> str:
        """Its folder's name in a cache of huggingface_hub."""
        return f"{self.kind}s--{self.repository.replace('/', '--')}"

    def __str__(self) -> str:
        kind = "datasets/" if self.kind == "dataset" else ""
        revision = "" if self.revision == "main" else f"@{self.revision}"
        files = f"?files={','.join(self.files)}" if self.files else ""
        return f"hf://{kind}{self.repository}{revision}{files}"
