"""A copy of a run's record in its ConfigMap's metadata, which can be listed without the manifests.

Whoever changes run.json need not know of it. The API server notes which client last changed each
field, and a summary counts only while both it and run.json are ours.
"""

import json
from typing import Any

SUMMARY = "trainops/summary"
"""The annotation, and a label that selects the ConfigMaps that have it."""
MANAGER = "trainops-records"
"""The field manager of a client that always writes run.json and its summary together."""
MOST_BYTES = 64 << 10
"""A larger record gets no summary. An object's annotations may take 256 KiB in all."""


def summary_of(content: dict[str, Any]) -> str | None:
    text = json.dumps(content, separators=(",", ":"))
    return text if len(text) <= MOST_BYTES else None


def current_summary(metadata: dict[str, Any]) -> str | None:
    """Return the summary, unless there is none or it may differ from run.json."""
    for entry in metadata.get("managedFields", ()):
        if entry.get("manager") == MANAGER:
            fields = entry.get("fieldsV1", {})
            annotations = fields.get("f:metadata", {}).get("f:annotations", {})
            if "f:run.json" in fields.get("f:data", {}) and f"f:{SUMMARY}" in annotations:
                summary: str | None = metadata.get("annotations", {}).get(SUMMARY)
                return summary
    return None
