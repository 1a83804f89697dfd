"""An OCI layout: images in a folder, which skopeo, crane, Podman and containerd can read."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from trainops import paths
from trainops.config.bundle import drafting
from trainops.errors import StageError
from trainops.images import oci
from trainops.images.oci import Blob, Count, Image, Json, Store

TAG = "org.opencontainers.image.ref.name"
FULL_NAME = "io.containerd.image.name"


class Layout(Store):
    damage_remedy = "Delete that folder, and run the command again."

    def __init__(self, folder: Path, repository: str) -> None:
        self.folder, self.repository, self.name = folder, repository, paths.shown(folder)

    def read_manifest(self, tag_or_digest: str) -> bytes | None:
        entry = self._entries().get(tag_or_digest)
        return b"".join(self.read_blob(entry["digest"])) if entry else None

    def read_blob(self, digest: str) -> Iterator[bytes]:
        if not self._path(digest).is_file():
            raise StageError.at(self.name, f"lacks {digest}", self.damage_remedy)
        with self._path(digest).open("rb") as file:
            yield from oci.chunks_of(file)

    def put_blob(self, blob: Blob, count: Count) -> None:
        if self._path(blob.digest).exists():
            return
        with drafting(self._path(blob.digest), self.folder) as draft, draft.open("wb") as file:
            for chunk in blob.chunks():
                count(file.write(chunk))
            file.flush()
            os.fsync(file.fileno())

    def put_manifest(self, tag: str, image: Image) -> str:
        manifest = image.manifest()
        self.put_blob(manifest, lambda _: None)
        names = {TAG: tag, FULL_NAME: f"{self.repository}:{tag}"}
        with FileLock(self.folder.with_suffix(".lock")):
            entries = self._entries() | {tag: manifest.descriptor() | {"annotations": names}}
            index = {"schemaVersion": 2, "mediaType": oci.INDEX, "manifests": [*entries.values()]}
            (self.folder / "oci-layout").write_text('{"imageLayoutVersion":"1.0.0"}')
            with drafting(self.folder / "index.json", self.folder) as draft:
                draft.write_bytes(oci.as_json(index))
        return manifest.digest

    def _entries(self) -> dict[str, Json]:
        try:
            entries = json.loads((self.folder / "index.json").read_bytes())["manifests"]
            return {entry["annotations"][TAG]: entry for entry in entries}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError) as error:
            raise StageError.at(
                self.name, "has a damaged index.json", self.damage_remedy
            ) from error

    def _path(self, digest: str) -> Path:
        return self.folder / "blobs" / digest.replace(":", "/")
