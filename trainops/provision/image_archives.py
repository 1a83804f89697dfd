"""Images as archives that containerd imports under the name that the hosts expect."""

import gzip
import io
import json
import posixpath
import tarfile
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainops.config.checksums import sha256
from trainops.config.cluster import Cluster, Image
from trainops.errors import InputError
from trainops.images.references import Reference
from trainops.paths import shown
from trainops.provision import skopeo

MANIFEST = "manifest.json"
# Docker 25 and later also write an OCI layout, whose names containerd would prefer to ours.
OTHER_NAMES = ("oci-layout", "index.json", "repositories")
NO_ARCHIVE = "is not an image archive, or is cut short"
SAVE = "Make it with `docker save --output FILE IMAGE`."
UNREADABLE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError)


def make(cluster: Cluster, image: Image, architecture: str, target: Path) -> dict[str, str]:
    if isinstance(image.source, Path):
        if not image.source.is_file():
            remedy = "Paths in trainops_images start from the inventory's folder."
            raise InputError.at(shown(image.source), "does not exist", remedy)
        return retag(image.source, shown(image.source), image.reference, architecture, target)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        pulled = skopeo.pull(cluster, Reference.parse(image.source), architecture, Path(folder))
        return retag(pulled, image.source, image.reference, architecture, target)


def origin(image: Image) -> str | None:
    if isinstance(image.source, str):
        return image.source
    return sha256(image.source) if image.source.is_file() else None


def retag(
    archive: Path, where: str, reference: str | None, architecture: str, target: Path
) -> dict[str, str]:
    """Copy the archive's one image under `reference`, or else under the name that it has."""
    try:
        with tarfile.open(archive) as source, tarfile.open(target, "w") as out:
            members = {posixpath.normpath(member.name): member for member in source}
            manifest = _only_image(source, members, where, architecture)
            reference = reference or next(iter(manifest.get("RepoTags") or ()), None)
            if not reference:
                remedy = "Save the image by its name, not by its id."
                raise InputError.at(where, "holds an image with no name", remedy)
            reference = Reference.parse(reference).on_hosts
            # First, so that a host finds the name without reading the layers.
            _add(out, MANIFEST, json.dumps([manifest | {"RepoTags": [reference]}]).encode())
            for name, member in members.items():
                if name not in (MANIFEST, *OTHER_NAMES):
                    out.addfile(member, source.extractfile(member) if member.isfile() else None)
    except (*UNREADABLE, KeyError, TypeError) as error:
        raise InputError.at(where, NO_ARCHIVE, SAVE) from error
    return {"reference": reference}


def check(archive: Path, where: str, architecture: str) -> None:
    """Raise unless the archive holds one whole image, for this architecture."""
    try:
        with tarfile.open(archive) as tar:
            members = {posixpath.normpath(member.name): member for member in tar}
            _only_image(tar, members, where, architecture)
    except (*UNREADABLE, KeyError, TypeError) as error:
        raise InputError.at(where, NO_ARCHIVE, SAVE) from error


def _only_image(
    tar: tarfile.TarFile, members: Mapping[str, tarfile.TarInfo], where: str, architecture: str
) -> dict[str, Any]:
    def read(name: str) -> Any:
        return json.load(tar.extractfile(members[posixpath.normpath(name)]) or io.BytesIO())

    if MANIFEST not in members and "oci-layout" in members:
        raise InputError.at(where, f"is an OCI archive with no {MANIFEST}", SAVE)
    manifests = read(MANIFEST)
    if len(manifests) != 1:
        remedy = "Save each image to an archive of its own."
        raise InputError.at(where, f"holds {len(manifests)} images", remedy)
    manifest: dict[str, Any] = manifests[0]
    if absent := [name for name in manifest["Layers"] if posixpath.normpath(name) not in members]:
        raise InputError.at(where, f"lacks the layer {absent[0]}", SAVE)
    config = read(manifest["Config"])
    if (found := f"{config['os']}/{config['architecture']}") != f"linux/{architecture}":
        problem = f"is an image for {found}, and the hosts are linux/{architecture}"
        raise InputError.at(where, problem, f"Get one that is built for linux/{architecture}.")
    return manifest


def _add(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))
