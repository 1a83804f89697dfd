"""Requests to one registry, with its TLS and its login."""

import base64
import json
import re
import ssl
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.request import Request, urlopen

from trainops.errors import InputError

API_HOSTS = {"docker.io": "registry-1.docker.io"}
TIMEOUT = 10
UPLOAD_TIMEOUT = 600
"""A registry may read a whole layer again before it answers."""


class RegistryUnreachable(InputError):
    pass


class Refused(Exception):
    """The registry answered, with an error."""

    def __init__(self, error: HTTPError) -> None:
        self.status, self.url, said = error.code, error.url, str(error.reason)
        with suppress(OSError, HTTPException, ValueError, LookupError, TypeError), error:
            said = json.loads(error.read())["errors"][0]["message"]
        super().__init__(f"{said} (HTTP {error.code})")

    @property
    def is_denial(self) -> bool:
        return self.status in (401, 403)


class Session:
    def __init__(
        self,
        host: str,
        where: str,
        login: tuple[str, str] | None = None,
        ca: Path | None = None,
        may_be_http: bool = False,
    ) -> None:
        """With no `login`, that of `docker login` or its credential helper is used if asked for."""
        self.host, self.where = host, where
        self.login_problem = ""
        self._login, self._ca, self._may_be_http = login, ca, may_be_http
        self._authorization = _basic(login)
        self._scopes: set[str] = set()
        self._logging_in = threading.Lock()

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | Iterable[bytes] | None = None,
    ) -> Iterator[HTTPResponse]:
        """`path` is under /v2/, or is a Location. A body that is a stream is sent only once."""
        try:
            url = urljoin(self._root, path)
            try:
                response = self._send(method, url, headers, body)
            except HTTPError as error:
                if error.code != 401 or not isinstance(body, bytes | None):
                    raise
                self._log_in(error.headers.get("WWW-Authenticate", ""))
                response = self._send(method, url, headers, body)
            with response:
                yield response
        except HTTPError as error:
            if error.code < 500 and error.code != 429:
                raise Refused(error) from error
            raise self.unreachable(Refused(error)) from error
        except (OSError, HTTPException) as error:
            raise self.unreachable(getattr(error, "reason", error)) from error

    def unreachable(self, cause: object) -> RegistryUnreachable:
        remedy = "Check the address, and trainops_registry_ca for a private CA."
        if re.search("WRONG_VERSION_NUMBER|record.layer.failure", str(cause), re.IGNORECASE):
            remedy = "It does not speak TLS. Only trainops_registry may lack it, given as http://."
        return RegistryUnreachable.at(self.where, f"{self.host} cannot be reached: {cause}", remedy)

    @cached_property
    def _root(self) -> str:
        """A registry that is written with http:// may still be one that speaks only TLS."""
        address = f"{API_HOSTS.get(self.host, self.host)}/v2/"
        if self._may_be_http:
            with suppress(OSError, HTTPException):
                try:
                    answer = self._open(Request(f"http://{address}"), "")
                except HTTPError as error:
                    answer = error  # type: ignore[assignment]
                with answer:
                    if answer.status in (200, 401) and answer.url.startswith("http:"):
                        return f"http://{address}"
        return f"https://{address}"

    def _send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None,
        body: bytes | Iterable[bytes] | None,
    ) -> HTTPResponse:
        is_own = urlsplit(url).hostname == urlsplit(self._root).hostname
        request = Request(url, body, dict(headers or {}), method=method)
        return self._open(request, self._authorization if is_own else "")

    def _open(self, request: Request, authorization: str) -> HTTPResponse:
        if authorization:  # Not for the object store that a blob is redirected to.
            request.add_unredirected_header("Authorization", authorization)
        timeout = TIMEOUT if request.data is None else UPLOAD_TIMEOUT
        response: HTTPResponse = urlopen(request, timeout=timeout, context=_tls(self._ca))
        return response

    def _log_in(self, challenge: str) -> None:
        """Trade the login for a bearer token if the registry wants one, as Harbor and ACR do."""
        with self._logging_in:
            self._login = self._login or self._dockers_login()
            fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
            if not (challenge.lower().startswith("bearer") and "realm" in fields):
                self._authorization = _basic(self._login)
                return
            # Every scope so far, since the threads of a push share the token.
            self._scopes |= set(fields.get("scope", "").split())
            query = [("service", fields.get("service", ""))]
            query += [("scope", scope) for scope in sorted(self._scopes)]
            url = f"{fields['realm']}{'&' if '?' in fields['realm'] else '?'}{urlencode(query)}"
            try:
                with self._open(Request(url), _basic(self._login)) as response:
                    answer = json.load(response)
                self._authorization = f"Bearer {answer.get('token') or answer['access_token']}"
            except (ValueError, KeyError, AttributeError) as error:
                raise self.unreachable(f"{fields['realm']} gave no token") from error

    def _dockers_login(self) -> tuple[str, str] | None:
        from docker import auth, credentials, errors

        try:
            with warnings.catch_warnings(action="ignore"):  # The error says the same.
                found = auth.load_config().resolve_authconfig(self.host) or {}
        except (errors.DockerException, credentials.StoreError, ValueError) as error:
            self.login_problem = f" Docker's own login cannot be read: {error}"
            return None
        found = {key.lower(): value for key, value in found.items()}
        return (found["username"], found["password"]) if found.get("password") else None


def _basic(login: tuple[str, str] | None) -> str:
    return f"Basic {base64.b64encode(':'.join(login).encode()).decode()}" if login else ""


@cache
def _tls(ca: Path | None) -> ssl.SSLContext:
    """Trust the system's CAs too, for token services and object stores.

    Not `create_default_context`: from Python 3.13 it refuses the CA of Harbor's guide.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    if ca:
        context.load_verify_locations(ca)
    return context
