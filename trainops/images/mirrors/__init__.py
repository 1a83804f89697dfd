"""The mirrors, proxies and CAs that this machine is set up for, told to every downloader."""

import re


def without_logins(text: str) -> str:
    """A password may itself hold an @, and conda's tokens are part of the path."""
    return re.sub(r"/t/[\w-]+/", "/", re.sub(r"://[^/\s]*@", "://", text))
