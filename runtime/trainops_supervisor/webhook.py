"""Post the verdict to a webhook. Its URL often holds a token, so it is kept as a secret."""

import json
import os
import time
from typing import TYPE_CHECKING, Optional

from trainops_supervisor import folder
from trainops_supervisor.output import SECRETS_VARIABLE

if TYPE_CHECKING:
    import ssl

FILE = "webhook.json"
TRIES = 3


def call(message: folder.Json) -> Optional[str]:
    """Post the message, and return what went wrong, if anything. The verdict is unaffected."""
    directory = os.environ.get(SECRETS_VARIABLE)
    target = folder.read(os.path.join(directory, FILE)) if directory else None
    if target is None:
        return None
    from urllib.request import Request, urlopen

    body, headers = json.dumps(message).encode(), {"Content-Type": "application/json"}
    for attempt in range(TRIES):
        time.sleep(attempt)
        try:
            request = Request(target["url"], body, headers)
            urlopen(request, timeout=5, context=_tls() if request.type == "https" else None).close()
            return None
        except Exception as error:
            problem = "the webhook failed: {}".format(error)
    return problem


def _tls() -> "ssl.SSLContext":
    import ssl  # A job's Python may have been built without it.

    context = ssl.create_default_context()
    # Python 3.13 sets it, and then refuses a CA with no key usage, as many private ones are made.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
