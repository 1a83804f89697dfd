"""BuildKit's progress, which the engine sends as StatusResponse messages in protobuf."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

from trainops_supervisor import protobuf

Message = dict[str, Any]
OLDEST_API = (1, 39)
# Field numbers, from BuildKit's control.proto.
VERTEX, LOG = 1, 3
VERTEX_NAME, VERTEX_STARTED, VERTEX_ERROR, LOG_TEXT = 3, 5, 7, 4
RESOLVING = re.compile(
    r"(?:load metadata for|resolve image config for|(?:^|\] )FROM) (?:docker-image://)?(\S+)"
)
"""The steps that fetch an image: for FROM, `# syntax`, and `COPY --from` or a mount."""


def as_classic(stream: Iterable[Message], unresolved: set[str]) -> Iterator[Message]:
    """Yield the classic builder's messages. Note the images that BuildKit could not look up."""
    shown = set()
    for message in stream:
        if message.get("id") != "moby.buildkit.trace":
            yield message
            continue
        for number, content in protobuf.fields(base64.b64decode(message["aux"])):
            part = dict(protobuf.fields(content))
            if number == LOG:
                yield {"stream": part.get(LOG_TEXT, b"").decode(errors="replace")}
            elif number == VERTEX and VERTEX_STARTED in part:
                name = part.get(VERTEX_NAME, b"").decode(errors="replace")
                if VERTEX_ERROR in part:
                    unresolved.update(RESOLVING.findall(name))
                if name not in shown and not name.startswith("[internal]"):
                    shown.add(name)
                    yield {"stream": name}
