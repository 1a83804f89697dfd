"""This machine's mirrors, proxies and CAs, passed on to every downloader."""

import re


def without_logins(text: str) -> str:
    """Remove logins and conda's path tokens from URLs. A password may itself hold an @."""
    return re.sub(r"/t/[\w-]+/", "/", re.sub(r"://[^/\s]*@", "://", text))
