"""Files that the inventory names with a checksum: manifests, wheels and installers."""

import re
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit
from urllib.request import urlopen

from trainops import paths
from trainops.config.bundle import Bundle, Need, drafting
from trainops.config.checksums import sha256
from trainops.config.cluster import Cluster
from trainops.config.settings import PinnedFile
from trainops.errors import Finding, InputError, StageError
from trainops.images.mirrors import trust

TIMEOUT = 60


def obtain(cluster: Cluster, pinned: PinnedFile) -> Path:
    """The file on this machine, checked. The bundle's copy comes first, so it works offline."""
    if bundle := Bundle.of(cluster):
        for path, entry in bundle.index.files.items():
            is_it = (entry.sha256, PurePosixPath(path).name) == (pinned.sha256, name_of(pinned))
            if is_it and not bundle.fault(path):
                return bundle.folder / path
    if _is_address(pinned):
        return _download(pinned)
    file = cluster.environment.path(pinned.source)
    if not file.is_file():
        remedy = "Paths start from the inventory's folder."
        raise InputError.at(pinned.source, "does not exist", remedy)
    _check(pinned, file)
    return file


def problems(cluster: Cluster, files: Iterable[PinnedFile]) -> Iterator[Finding]:
    """Obtain the files that the bundle lacks, and yield what is wrong with each."""
    bundle = Bundle.of(cluster)
    for file in dict.fromkeys(files):
        # The preflight has verified the bundle's copies.
        if not bundle or bundle.lacks([need(cluster, file)]):
            try:
                obtain(cluster, file)
            except InputError as error:
                yield from error.findings


def need(cluster: Cluster, pinned: PinnedFile) -> Need:
    """Put the file in the bundle under its checksum, since two files may share a name."""
    path = f"files/{pinned.sha256[:12]}/{name_of(pinned)}"
    return Need(path, {"sha256": pinned.sha256}, partial(_copy, cluster, pinned))


def name_of(pinned: PinnedFile) -> str:
    path = unquote(urlsplit(pinned.source).path) if _is_address(pinned) else pinned.source
    # What FAT and NTFS refuse in a name.
    return re.sub(r'[\x00-\x1f"*:<>?\\|]', "_", PurePosixPath(path).name).rstrip(".") or "file"


def _copy(cluster: Cluster, pinned: PinnedFile, target: Path) -> None:
    shutil.copyfile(obtain(cluster, pinned), target)


def _is_address(pinned: PinnedFile) -> bool:
    return pinned.source.lower().startswith(("http://", "https://"))


def _download(pinned: PinnedFile) -> Path:
    file = paths.cache() / "files" / pinned.sha256 / name_of(pinned)
    if file.is_file() and sha256(file) == pinned.sha256:
        return file
    if "@" in urlsplit(pinned.source).netloc:
        remedy = "Download the file yourself, and give its path."
        raise InputError.at(_shown(pinned), "has a login in its address", remedy)
    address = quote(pinned.source, safe="%/:=&?~#+!$,;'@()*[]")
    with drafting(file, paths.cache() / "files") as draft, draft.open("wb") as out:
        try:
            with urlopen(address, timeout=TIMEOUT, context=trust.context()) as response:
                shutil.copyfileobj(response, out)
        except (OSError, HTTPException) as error:
            problem = f"cannot be downloaded: {getattr(error, 'reason', error)}"
            remedy = "Check the address. With no internet, carry the file in by `invoke bundle`."
            raise StageError.at(_shown(pinned), problem, remedy) from error
        out.flush()
        _check(pinned, draft)
    return file


def _check(pinned: PinnedFile, file: Path) -> None:
    if (found := sha256(file)) != pinned.sha256:
        problem = f"has the checksum {found}, and the inventory says {pinned.sha256}"
        remedy = "Get the file again, or correct the inventory."
        raise InputError.at(_shown(pinned), problem, remedy)


def _shown(pinned: PinnedFile) -> str:
    """Return the source without login or query, where a signed address has its secret."""
    if not _is_address(pinned):
        return pinned.source
    parts = urlsplit(pinned.source)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
