"""The archives of `docker save` and `docker load`."""

import json
import posixpath
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from trainops.errors import InputError
from trainops.images import layers, oci
from trainops.images.oci import Blob, Image

COMPRESSED = {b"\x1f\x8b": oci.GZIP, b"\x28\xb5": f"{oci.TAR}+zstd"}


def read(archive: Path, name: str, scratch: Path) -> Image:
    """Read the archive's first image. Its layers are compressed into `scratch`, not unpacked."""
    try:
        with tarfile.open(archive) as tar:
            members = {posixpath.normpath(member.name): member for member in tar}

            def opened(path: str) -> IO[bytes]:
                file = tar.extractfile(members[posixpath.normpath(path)])
                if file is None:
                    raise KeyError(path)
                return file

            manifest = json.load(opened("manifest.json"))[0]
            config = Blob.of(oci.CONFIG, opened(manifest["Config"]).read())
            return Image(config, tuple(_layer(opened(p), scratch) for p in manifest["Layers"]))
    except (tarfile.TarError, ValueError, LookupError) as error:
        problem = "is not an image archive, or is cut short"
        raise InputError.at(name, problem, "Make it again.") from error


def write(images: Mapping[str, Image]) -> Iterator[bytes]:
    """Yield an archive of these images, by their names."""
    manifest = [
        {
            "RepoTags": [name],
            "Config": _name(image.config_blob),
            "Layers": [*map(_name, image.layers)],
        }
        for name, image in images.items()
    ]
    files = {_name(b): b for image in images.values() for b in (image.config_blob, *image.layers)}
    files["manifest.json"] = Blob.of("", oci.as_json(manifest))
    for name, blob in files.items():
        yield from layers.file_member(name, 0o644, blob.size, blob.chunks())
    yield bytes(2 * tarfile.BLOCKSIZE)


def _name(blob: Blob) -> str:
    return blob.digest.partition(":")[2]


def _layer(file: IO[bytes], scratch: Path) -> Blob:
    """An engine with containerd's image store saves layers as it pulled them."""
    media_type = COMPRESSED.get(file.read(2))
    file.seek(0)
    if media_type is None:
        return layers.compress(oci.chunks_of(file), scratch)[0]
    return layers.write(media_type, oci.chunks_of(file), scratch)
