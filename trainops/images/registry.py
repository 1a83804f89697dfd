"""Ask the registry which images it has, without Docker."""

import base64
import json
import re
import ssl
from email.message import Message
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from trainops.config.cluster import Cluster
from trainops.errors import InputError

MANIFEST_TYPES = (
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
)


class RegistryUnreachable(InputError):
    pass


class Registry:
    def __init__(self, cluster: Cluster) -> None:
        settings = cluster.settings
        self.host = cluster.registry_host
        self.repository = f"{settings.trainops_registry}/trainops"
        """One repository for all jobs, so that they share layers and only one must be created."""
        self.login = {
            "username": settings.trainops_registry_username,
            "password": settings.trainops_registry_password,
        }
        self._where = cluster.environment.where("trainops_registry")
        ca = settings.trainops_registry_ca
        self._tls = ssl.create_default_context(cafile=cluster.environment.path(ca) if ca else None)

    def check_login(self) -> None:
        self._head("")

    def digest_of(self, tag: str) -> str | None:
        headers = self._head(f"{self.repository.partition('/')[2]}/manifests/{tag}")
        return headers["Docker-Content-Digest"] if headers else None

    def _head(self, path: str) -> Message | None:
        """The response's headers, or None if the path does not exist."""
        url, pair = f"https://{self.host}/v2/{path}", ":".join(self.login.values())
        basic = (
            f"Basic {base64.b64encode(pair.encode()).decode()}" if self.login["username"] else ""
        )
        method = "HEAD" if path else "GET"
        try:
            try:
                return self._ask(method, url, basic)[0]
            except HTTPError as error:
                challenge = error.headers.get("WWW-Authenticate", "")
                if error.code != 401 or not challenge.lower().startswith("bearer"):
                    raise
                return self._ask(method, url, self._bearer(challenge, basic))[0]
        except HTTPError as error:
            # Asked of a repository that does not exist yet, hosted registries say "denied".
            if error.code == 404 or (path and error.code in (401, 403)):
                return None
            if error.code in (401, 403):
                remedy = "Check trainops_registry_username and trainops_registry_password."
                raise InputError.at(
                    self._where, f"{self.host} refused the login", remedy
                ) from error
            raise self._unreachable(error) from error
        except OSError as error:
            raise self._unreachable(error) from error

    def _bearer(self, challenge: str, basic: str) -> str:
        """Exchange the login for a bearer token, as ACR, UHub and Harbor require."""
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        answer = json.loads(
            self._ask("GET", f"{fields.pop('realm')}?{urlencode(fields)}", basic)[1]
        )
        return f"Bearer {answer.get('token') or answer['access_token']}"

    def _ask(self, method: str, url: str, authorization: str) -> tuple[Message, bytes]:
        request = Request(url, method=method, headers={"Accept": ", ".join(MANIFEST_TYPES)})
        if authorization:
            request.add_unredirected_header("Authorization", authorization)
        with urlopen(request, timeout=10, context=self._tls) as response:
            return response.headers, response.read()

    def _unreachable(self, error: OSError) -> RegistryUnreachable:
        problem = f"{self.host} cannot be reached: {getattr(error, 'reason', error)}"
        remedy = "Check the address, and trainops_registry_ca for a private CA."
        return RegistryUnreachable.at(self._where, problem, remedy)
