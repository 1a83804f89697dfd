"""Post the verdict to a webhook. Its URL often holds a token, so it is kept as a secret."""

import json
import os
import time
from typing import Optional

from trainops_supervisor import folder
from trainops_supervisor.output import SECRETS_VARIABLE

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
            urlopen(Request(target["url"], body, headers), timeout=5).close()
            return None
        except Exception as error:
            problem = "the webhook failed: {}".format(error)
    return problem
