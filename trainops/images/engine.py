"""The Docker engine that builds: this machine's, or an inventory host's over SSH."""

import os
import select
import shutil
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import docker
from docker.errors import DockerException, NotFound

from trainops import tools
from trainops.config.cluster import Cluster
from trainops.config.versions import numbers
from trainops.errors import InputError, StageError
from trainops.images import buildkit
from trainops.images.assembly import Tell
from trainops.images.references import Reference
from trainops.images.registry import Registry
from trainops.images.registry_session import RegistryUnreachable
from trainops.remote.ssh import Ssh


class NoEngine(InputError):
    pass


class Engine:
    def __init__(self, api: Any, cluster: Cluster, registry: Registry, tell: Tell) -> None:
        self.api = api
        self.platform = cluster.settings.trainops_platform
        self.registry = registry
        self.tell = tell

    def has(self, reference: str) -> bool:
        """Whether it has the image for our platform."""
        try:
            found = self.api.inspect_image(reference)
        except NotFound:
            return False
        return f"{found['Os']}/{found['Architecture']}" == self.platform

    def digest_in_registry(self, reference: str) -> str | None:
        with suppress(DockerException):
            found = self.api.inspect_distribution(reference, self._login(reference))
            return str(found["Descriptor"]["digest"])
        return None

    def pull(self, reference: str) -> None:
        options = {"auth_config": self._login(reference), "platform": self.platform}
        self._follow("pull", self.api.pull(reference, stream=True, decode=True, **options))

    def load(self, archive: Iterable[bytes]) -> None:
        self._follow("load", self.api.load_image(archive))

    def save(self, reference: str, archive: Path) -> None:
        with archive.open("wb") as file:
            file.writelines(self.api.get_image(reference))

    def build(
        self, reference: str, context: IO[bytes], dockerfile: str, network: str | None
    ) -> None:
        """Build with BuildKit, or with the classic builder if that cannot get an image."""
        if network is None and (login := self._login(reference)):
            # For a FROM that we cannot see. The SDK keeps this login in memory.
            self.api.login(**login, registry=self.registry.host)
        if network is None and not self.api.networks(filters={"name": "^bridge$"}):
            network = "none"  # As the classic builder takes it. BuildKit would fail.

        def start(builder: int) -> Iterable[dict[str, Any]]:
            context.seek(0)
            self.api.params = {"version": builder}  # The SDK has no option for it.
            try:
                stream: Iterable[dict[str, Any]] = self.api.build(
                    fileobj=context,
                    custom_context=True,
                    dockerfile=dockerfile,
                    tag=reference,
                    network_mode=network,
                    platform=self.platform,
                    forcerm=True,
                    rm=True,
                    decode=True,
                )
                return stream
            finally:
                self.api.params = {}

        # Through the API, BuildKit has no logins. So we pull what it asks for, and start again.
        pulled: set[str] = set()
        while numbers(self.api.api_version) >= buildkit.OLDEST_API:
            unresolved: set[str] = set()
            try:
                self._follow("build", buildkit.as_classic(start(2), unresolved))
                return
            except StageError:
                if not unresolved:
                    raise
            if unresolved <= pulled:
                break
            for name in unresolved - pulled:
                with suppress(StageError, DockerException):
                    self.pull(name)
            pulled |= unresolved
        self._follow("build", start(1))

    def name(self, image: str, reference: str) -> None:
        self.api.tag(image, *reference.rsplit(":", 1))

    def push(self, reference: str) -> str:
        """Push an image, and return its digest as the registry gives it."""
        stream = self.api.push(
            reference, auth_config=self._login(reference), stream=True, decode=True
        )
        self._follow("push", stream)
        parsed = Reference.parse(reference)
        try:
            digest = self.registry.repository_of(parsed).digest_of(parsed.tag or "latest")
        except RegistryUnreachable:  # From here. A builder has just reached it.
            digest = self.digest_in_registry(reference)
        if digest is None:
            raise StageError.at(reference, "was pushed, and cannot be read back", REMEDIES["push"])
        return digest

    def _login(self, reference: str) -> dict[str, str] | None:
        is_ours = reference.startswith(f"{self.registry.host}/") and self.registry.login["username"]
        return self.registry.login if is_ours else None

    def _follow(self, verb: str, stream: Iterable[dict[str, Any]]) -> None:
        """Show Docker's progress. A failure is just another message."""
        last_lines: list[str] = []
        sent: dict[str, int] = {}
        for message in stream:
            if "error" in message:
                problem = "\n    ".join([message["error"].strip(), *last_lines[-8:]])
                raise StageError.at(f"docker {verb}", problem, REMEDIES[verb])
            if lines := message.get("stream", "").strip().splitlines():
                last_lines = [*last_lines[-8:], *lines]
                self.tell(lines[-1])
            elif amount := message.get("progressDetail", {}).get("current"):
                sent[message["id"]] = amount
                self.tell(f"{verb}: {sum(sent.values()) >> 20} MiB")


REMEDIES = {
    "pull": "Check the base image's name, and that the builder can reach its registry.",
    "load": "Check that the builder has disk space left.",
    "build": "`invoke render --out DIR` writes the Dockerfile.",
    "push": "Check that the namespace exists, and that this login may push to it.",
}


@contextmanager
def connect(cluster: Cluster, registry: Registry, tell: Tell) -> Iterator[Engine]:
    settings = cluster.settings
    with ExitStack() as stack:
        address = settings.trainops_docker_host or os.environ.get("DOCKER_HOST")
        if settings.trainops_builder:
            ssh = Ssh.to(cluster.environment, settings.trainops_builder)
            ssh.run("docker", "version", sudo=True)
            address = stack.enter_context(_socket_to(ssh))
        try:
            api = stack.enter_context(docker.APIClient(address, version="auto", timeout=3600))
        except DockerException as error:
            is_installed = address or shutil.which("docker")
            first = "Start Docker" if is_installed else tools.how_to_install("docker")
            remedy = f"{first}, or name a host in trainops_builder, or deploy with --image."
            problem = "no Docker engine answers, and this image needs one"
            raise NoEngine.at(address or "this machine", problem, remedy) from error
        try:
            yield Engine(api, cluster, registry, tell)
        except DockerException as error:
            problem = str(getattr(error, "explanation", None) or error)
            raise StageError.at("docker", problem, REMEDIES["pull"]) from error


@contextmanager
def _socket_to(ssh: Ssh) -> Iterator[str]:
    """Yield a local socket to a host's Docker. The SDK's SSH lacks our options and sudo."""
    words, password = ssh.as_root(("docker", "system", "dial-stdio"))

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            command, replies = ssh.command(*words), self.request.fileno()
            remote = subprocess.Popen(command, env=ssh.env, stdin=subprocess.PIPE, stdout=replies)
            assert remote.stdin is not None
            with suppress(OSError), remote:
                for data in chain([password], iter(self.receive, b"")):
                    remote.stdin.write(data)
                    remote.stdin.flush()

        def receive(self) -> bytes:
            # ssh makes its output non-blocking, and that is this socket. Taking "nothing yet" for
            # the end would make Docker cancel the build.
            select.select([self.request], [], [])
            return bytes(self.request.recv(1 << 20))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "docker.sock")
        with socketserver.ThreadingUnixStreamServer(str(path), Relay) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield f"unix://{path}"
            finally:
                server.shutdown()
