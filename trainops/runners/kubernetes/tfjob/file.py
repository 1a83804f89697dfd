"""A TFJob's file, with the line of every value."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainops.config.document import Document, Keys, dotted, parse_documents
from trainops.config.text import read_text
from trainops.errors import Finding, InputError
from trainops.paths import shown

API_VERSION = "kubeflow.org/v1"
NAME = ("metadata", "name")
REPLICAS = ("spec", "tfReplicaSpecs")


@dataclass(frozen=True)
class TFJobFile:
    text: str
    """What is applied. `document` holds every value as text, so it is only for the checks."""
    document: Document
    companions: list[Document]
    """The file's other objects, such as a ConfigMap."""

    @property
    def name(self) -> str:
        return str(self.at(NAME) or "")

    @property
    def roles(self) -> list[str]:
        specs = self.at(REPLICAS)
        return list(specs) if isinstance(specs, dict) else []

    def at(self, keys: Keys) -> Any:
        """None where there is nothing, whatever shape the file has."""
        value = self.document.data
        try:
            for key in keys:
                value = value[key]
        except (LookupError, TypeError):
            return None
        return value

    def count(self, role: str) -> int | None:
        """None if it is not a count."""
        typed = str(self.at((*REPLICAS, role, "replicas")) or 1)
        return int(typed) if re.fullmatch(r"[0-9]{1,18}", typed) else None

    def finding(self, keys: Keys, problem: str, remedy: str) -> Finding:
        return Finding(self.document.where(keys), f"{dotted(keys)} {problem}", remedy)


def read_tfjob(path: Path) -> TFJobFile:
    text = read_text(path)
    documents = parse_documents(text, shown(path))
    objects = [document for document in documents if isinstance(document.data, dict)]
    tfjobs = [d for d in objects if str(d.data.get("kind")).lower() == "tfjob"]
    if not tfjobs:
        where = objects[0].where(("kind",)) if objects else shown(path)
        remedy = "apply takes `kind: TFJob`. For a job.yml, use `invoke deploy --job`."
        raise InputError.at(where, "there is no TFJob in this file", remedy)
    if len(tfjobs) > 1:
        remedy = "Give each a file of its own."
        raise InputError.at(tfjobs[1].where(("kind",)), "a second TFJob starts here", remedy)
    return TFJobFile(text, tfjobs[0], [d for d in objects if d is not tfjobs[0]])
