"""Images as the OCI specification has them, and the two kinds of place that keep them."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

from trainops.errors import InputError, StageError, listing

Json = dict[str, Any]
Count = Callable[[int], None]
"""Is told the size of each piece of a transfer."""

CHUNK = 2**20
INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
TAR = "application/vnd.oci.image.layer.v1.tar"
GZIP = f"{TAR}+gzip"
DOCKER_TYPES = {
    INDEX: "application/vnd.docker.distribution.manifest.list.v2+json",
    MANIFEST: "application/vnd.docker.distribution.manifest.v2+json",
    CONFIG: "application/vnd.docker.container.image.v1+json",
    GZIP: "application/vnd.docker.image.rootfs.diff.tar.gzip",
}
OCI_TYPES = {docker: oci for oci, docker in DOCKER_TYPES.items()}


@dataclass(frozen=True)
class Blob:
    media_type: str
    digest: str
    size: int
    origin: "bytes | Path | Store"

    @classmethod
    def of(cls, media_type: str, content: bytes) -> Self:
        return cls(media_type, digest_of(content), len(content), content)

    def descriptor(self) -> Json:
        return {"mediaType": self.media_type, "digest": self.digest, "size": self.size}

    def chunks(self) -> Iterator[bytes]:
        if isinstance(self.origin, bytes):
            yield self.origin
        elif isinstance(self.origin, Path):
            with self.origin.open("rb") as file:
                yield from chunks_of(file)
        else:
            whole = hashlib.sha256()
            for chunk in self.origin.read_blob(self.digest):
                whole.update(chunk)
                yield chunk
            if f"sha256:{whole.hexdigest()}" != self.digest:
                problem = f"gave {self.digest} cut short or changed"
                raise StageError.at(self.origin.name, problem, self.origin.damage_remedy)


@dataclass(frozen=True)
class Image:
    config_blob: Blob
    layers: tuple[Blob, ...]

    @cached_property
    def config(self) -> Json:
        return dict(json.loads(b"".join(self.config_blob.chunks())))

    @property
    def has_triggers(self) -> bool:
        """Whether it has ONBUILD instructions, which only Docker can run."""
        return bool((self.config.get("config") or {}).get("OnBuild"))

    def manifest(self, in_docker_types: bool = False) -> Blob:
        types = DOCKER_TYPES if in_docker_types else {}
        config, *layers = (
            blob.descriptor() | {"mediaType": types.get(blob.media_type, blob.media_type)}
            for blob in (self.config_blob, *self.layers)
        )
        own = types.get(MANIFEST, MANIFEST)
        content = {"schemaVersion": 2, "mediaType": own, "config": config, "layers": layers}
        return Blob.of(own, as_json(content))

    def require_platform(self, name: str, platform: str) -> Self:
        found = f"{self.config.get('os')}/{self.config.get('architecture')}"
        if found != platform:
            raise _other_platform(name, [found], platform)
        return self


class Store(ABC):
    """A repository in a registry, or an OCI layout."""

    name: str
    damage_remedy: str

    @abstractmethod
    def read_manifest(self, tag_or_digest: str) -> bytes | None: ...

    @abstractmethod
    def read_blob(self, digest: str) -> Iterator[bytes]: ...

    @abstractmethod
    def put_blob(self, blob: Blob, count: Count) -> None:
        """Store a blob, unless it is there already."""

    @abstractmethod
    def put_manifest(self, tag: str, image: Image) -> str:
        """Tag an image whose blobs have all been stored. Return its digest."""

    def image(self, tag_or_digest: str, platform: str) -> Image | None:
        """Read an image's manifest. Of an index, this takes the platform's image."""
        name = f"{self.name}{'@' if ':' in tag_or_digest else ':'}{tag_or_digest}"
        if (content := self.read_manifest(tag_or_digest)) is None:
            return None
        try:
            if ":" in tag_or_digest and digest_of(content) != tag_or_digest:
                raise ValueError("it does not match its digest")
            manifest = json.loads(content)
            if "manifests" in manifest:
                return self.image(_choose(name, manifest["manifests"], platform), platform)
            config, *layers = map(self._blob, (manifest["config"], *manifest["layers"]))
        except (ValueError, KeyError, TypeError) as error:
            problem = "has no whole manifest in OCI's format or in Docker's second"
            raise InputError.at(name, problem, "Push it again with a current Docker.") from error
        return Image(config, tuple(layers))

    def _blob(self, descriptor: Json) -> Blob:
        media_type, digest = str(descriptor["mediaType"]), descriptor["digest"]
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):  # It becomes a file's name.
            raise ValueError(digest)
        return Blob(OCI_TYPES.get(media_type, media_type), digest, int(descriptor["size"]), self)


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def as_json(value: object) -> bytes:
    """The same value always gives the same bytes."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


def _choose(name: str, entries: list[Json], platform: str) -> str:
    """Return the digest of the platform's oldest variant, which runs on the most processors."""
    by_platform: dict[str, str] = {}
    for entry in sorted(entries, key=lambda entry: entry.get("platform", {}).get("variant", "")):
        if (own := entry.get("platform")) and own["os"] != "unknown":  # That is an attestation.
            by_platform.setdefault(f"{own['os']}/{own['architecture']}", entry["digest"])
    if platform not in by_platform:
        raise _other_platform(name, sorted(by_platform), platform)
    return by_platform[platform]


def _other_platform(name: str, found: list[str], platform: str) -> InputError:
    problem = f"is an image for {listing(found) or 'no platform'}, and not for {platform}"
    return InputError.at(name, problem, "Choose another base image, or change trainops_platform.")
