"""A real Kubernetes API server and etcd on loopback, with no nodes."""

import http.client
import json
import secrets
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from trainops.lab import archives
from trainops.remote.ports import free_ports

CONTEXT = "loopback"
NAMESPACE = "default"
MEMBER = "member"
"""A user with no rights but those that a test grants."""
START_SECONDS = 300


class ApiServer(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.member_kubeconfig = folder / "member-kubeconfig"
        self._certificate = folder / "apiserver.crt"
        self._port, *self._etcd_ports = free_ports(3)
        self._token = secrets.token_hex()
        self._member_token = secrets.token_hex()
        self._thread = threading.local()

    def __enter__(self) -> "ApiServer":
        self.folder.mkdir()
        with ExitStack() as stack:
            log = stack.enter_context((self.folder / "log").open("wb"))
            for command in self._commands():
                process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
                stack.callback(process.kill)
            deadline = time.monotonic() + START_SECONDS
            while not self._is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"no API server:\n{Path(log.name).read_text()[-3000:]}")
                time.sleep(0.2)
            self._write_kubeconfig(self.kubeconfig, self._token)
            self._write_kubeconfig(self.member_kubeconfig, self._member_token)
            self.push(stack.pop_all())
        return self

    def create(self, config_maps: Iterable[Mapping[str, object]], manager: str = "test") -> None:
        """New threads each time, since the server closes a connection that is left idle."""
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(partial(self._create, manager), config_maps))

    def _create(self, manager: str, config_map: Mapping[str, object]) -> None:
        path = f"/api/v1/namespaces/{NAMESPACE}/configmaps?fieldManager={manager}"
        if (status := self._ask("POST", path, json.dumps(config_map))) != 201:
            raise RuntimeError(f"the API server answered {status} to a new ConfigMap")

    def _commands(self) -> list[list[str]]:
        clients, peers = (f"http://127.0.0.1:{port}" for port in self._etcd_ports)
        key, tokens = self.folder / "accounts.key", self.folder / "tokens.csv"
        pair = rsa.generate_private_key(65537, 2048)
        key.write_bytes(pair.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        member = f"{self._member_token},{MEMBER},{MEMBER}"
        tokens.write_text(f"{self._token},admin,admin,system:masters\n{member}\n")
        etcd = {
            "data-dir": self.folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "unsafe-no-fsync": "true",
        }
        server = {
            "etcd-servers": clients,
            "cert-dir": self.folder,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-account-issuer": "loopback",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
        }
        programs = (archives.etcd() / "etcd", archives.servers() / "kube-apiserver")
        return [
            [str(program), *(f"--{name}={value}" for name, value in options.items())]
            for program, options in zip(programs, (etcd, server), strict=True)
        ]

    def _is_ready(self) -> bool:
        with suppress(OSError):
            return self._ask("GET", f"/api/v1/namespaces/{NAMESPACE}") == 200
        self._thread.connection = None
        return False

    def _ask(self, method: str, path: str, body: str | None = None) -> int:
        if not getattr(self._thread, "connection", None):
            trust = ssl.create_default_context(cafile=self._certificate)
            self._thread.connection = http.client.HTTPSConnection(
                "127.0.0.1", self._port, context=trust
            )
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        self._thread.connection.request(method, path, body, headers)
        with self._thread.connection.getresponse() as response:
            response.read()
            return int(response.status)

    def _write_kubeconfig(self, path: Path, token: str) -> None:
        address = f"https://127.0.0.1:{self._port}"
        parts = {
            "cluster": {"server": address, "certificate-authority": str(self._certificate)},
            "user": {"token": token},
            "context": {"cluster": CONTEXT, "user": CONTEXT},
        }
        lists = {f"{kind}s": [{"name": CONTEXT, kind: part}] for kind, part in parts.items()}
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **lists}))
