"""The addresses and clients through which rattler reaches conda-forge."""

import base64
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import rattler
import tomli_w

from trainops.images.mirrors import condarc, trust

_EXPORTING = threading.Lock()


def routes() -> Iterator[tuple[str, rattler.Client]]:
    """Each address to try, and a client for it.

    A login goes in the client: rattler writes addresses into environments, and so into images.
    """
    settings = condarc.read()
    for address in settings.addresses or [rattler.Channel(condarc.CHANNEL).base_url.rstrip("/")]:
        login, at, _ = urlsplit(address).netloc.rpartition("@")
        basic = base64.b64encode(unquote(login if ":" in login else f"{login}:").encode()).decode()
        headers = {"Authorization": f"Basic {basic}"} if at else None
        with _exported(trust.variables()):
            client = rattler.Client.from_config(_config(settings), headers=headers)
        yield address.replace(f"{login}@", "", 1) if at else address, client


def _config(settings: condarc.Condarc) -> rattler.Config:
    config: dict[str, object] = {"tls-no-verify": not settings.verifies}
    proxies = {key: url for key in ("http", "https") if (url := settings.proxy_servers.get(key))}
    if proxies:
        direct = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).replace(",", " ")
        config["proxy-config"] = {**proxies, "non-proxy-hosts": direct.split()}
    return rattler.Config.from_toml(tomli_w.dumps(config))


@contextmanager
def _exported(variables: Mapping[str, str]) -> Iterator[None]:
    """Export variables while rattler makes a client. Jobs must not inherit them."""
    with _EXPORTING:
        for name, value in variables.items():
            os.putenv(name, value)  # Not through os.environ, which another thread may be copying.
        try:
            yield
        finally:
            for name in variables:
                if name in os.environ:
                    os.putenv(name, os.environ[name])
                else:
                    os.unsetenv(name)
