"""One container of a job's image: run through the engine, or written out as a docker command."""

import csv
import io
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.errors import APIError, DockerException
from docker.types import DeviceRequest, Mount

from trainops.errors import StageError
from trainops.images.engine import Engine

POLL_SECONDS = 0.25
SHARED_MEMORY = 2**30


@dataclass(frozen=True)
class LocalContainer:
    """A container to run on this machine. It has no network, like an offline node."""

    image: str
    command: Sequence[str]
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """This machine's path for each path in the container."""
    env: Mapping[str, str] = field(default_factory=dict)
    gpus: int = 0
    shared_memory: int = SHARED_MEMORY

    def as_words(self, docker_host: str) -> list[str]:
        words = ["docker", *([f"--host={docker_host}"] if docker_host else [])]
        words += ["run", "--rm", "--network=none", f"--shm-size={self.shared_memory >> 20}m"]
        words += [f"--gpus={self.gpus}"] if self.gpus else []
        for target, source in self.mounts.items():
            words += ["--mount", _csv("type=bind", f"source={source}", f"target={target}")]
        words += [f"--env={name}={value}" for name, value in self.env.items()]
        return [*words, self.image, *self.command]


def run(engine: Engine, container: LocalContainer, meanwhile: Callable[[], None]) -> list[str]:
    """Run the container, call `meanwhile` until it ends, and return its last lines."""
    try:
        with _started(engine.api, container) as name:
            while engine.api.inspect_container(name)["State"]["Running"]:
                meanwhile()
                time.sleep(POLL_SECONDS)
            return str(engine.api.logs(name, tail=15).decode(errors="replace")).splitlines()
    except APIError as error:
        remedy = "Use a Docker engine that sees this machine's folders, and can run this image."
        raise StageError.at("docker run", str(error.explanation), remedy) from error


def has_gpu(engine: Engine, image: str) -> bool:
    """Whether the engine can give a container a GPU. Only starting one shows that."""
    with suppress(APIError), _started(engine.api, LocalContainer(image, ["python", "-V"], gpus=1)):
        return True
    return False


@contextmanager
def _started(api: Any, container: LocalContainer) -> Iterator[str]:
    gpus = DeviceRequest(count=container.gpus, capabilities=[["gpu"]])
    host = api.create_host_config(
        network_mode="none",
        shm_size=container.shared_memory,
        mounts=[Mount(target, str(source), "bind") for target, source in container.mounts.items()],
        device_requests=[gpus] if container.gpus else None,
    )
    name = api.create_container(
        container.image, list(container.command), environment=dict(container.env), host_config=host
    )["Id"]
    try:
        api.start(name)
        yield name
    finally:
        with suppress(DockerException):
            api.remove_container(name, v=True, force=True)


def _csv(*fields: str) -> str:
    """Join fields as CSV, for --mount. Unlike -v, that can hold any path."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()
