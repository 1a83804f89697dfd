"""Read Pythons, packages and base images from a bundle that carries jobs.

Such a bundle is their only source: what it lacks is refused, and never looked for elsewhere.
"""

import hashlib
import shlex
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from trainops import paths
from trainops.config.bundle import REMEDY, Bundle
from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import InputError
from trainops.images.lock import Lock, Pins, Wanted
from trainops.paths import shown

PYTHONS, TOOLKIT = "python/", "toolkit/"
LOCK_MEMBER = "lock.json"


def about(pins: Pins) -> dict[str, str]:
    """The bundle index's entry for the archive that holds these pins."""
    return {"pins": pins.digest(), "interpreter": pins.interpreter.digest()}


def unlocked_path(wanted: Wanted, platform: str) -> str:
    """The bundle path of an archive whose pins were chosen when the bundle was made."""
    return f"{PYTHONS}{platform}/{wanted.python}-for-{wanted.digest()[:16]}.tar"


def base_image_path(reference: str, architecture: str) -> str:
    return f"images/{architecture}/base-{hashlib.sha256(reference.encode()).hexdigest()[:12]}.tar"


class BundleSource:
    def __init__(self, bundle: Bundle, environment: Environment) -> None:
        self.bundle = bundle
        self.environment = environment

    @classmethod
    def of(cls, environment: Environment) -> Self | None:
        """The environment's source, or None if it has no bundle or one only for the hosts."""
        bundle = Bundle.of(Cluster(environment))
        if bundle and any(path.startswith((PYTHONS, TOOLKIT)) for path in bundle.index.files):
            return cls(bundle, environment)
        return None

    def find(self, pins: Pins) -> str | None:
        """The smallest archive with these pins. A bare Python can come from any that has it."""
        key = "interpreter" if pins == pins.interpreter else "pins"
        digest, files = about(pins)[key], self.bundle.index.files
        found = (p for p in files if p.startswith(PYTHONS) and files[p].about.get(key) == digest)
        return min(found, key=lambda path: files[path].size, default=None)

    def lock(self, wanted: Wanted, platform: str) -> Lock | None:
        path = unlocked_path(wanted, platform)
        if path not in self.bundle.index.files:
            return None
        with tarfile.open(self.bundle.checked(path)) as tar:
            member = tar.extractfile(LOCK_MEMBER)
            return Lock.model_validate_json(member.read() if member else b"")

    @contextmanager
    def unpacked(self, pins: Pins) -> Iterator[Path]:
        """Unpack the pins' archive into a temporary folder with conda/<subdir>/ and wheels/."""
        if (path := self.find(pins)) is None:
            raise self.lacks(f"Python {pins.python_version} and its packages")
        paths.cache().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=paths.cache()) as folder:
            with tarfile.open(self.bundle.checked(path)) as tar:
                for member in tar:
                    if pins.packages or member.name.startswith("conda/"):
                        _extract(tar, member, Path(folder))
            yield Path(folder)

    def base_image(self, reference: str, architecture: str) -> str | None:
        """The image's path in the bundle, or None if it is left to the site's own registry."""
        path = base_image_path(reference, architecture)
        if path in self.bundle.index.files:
            return path
        if reference.startswith(f"{Cluster(self.environment).registry_host}/"):
            return None
        raise self.lacks(f"the base image {reference}")

    def lacks(self, what: str) -> InputError:
        return InputError.at(shown(self.bundle.folder), f"lacks {what}", REMEDY)

    def lacks_job(self, job: Job, platform: str) -> InputError:
        source = self.environment.inventory.source
        place = job.home if job.file.name == "job.yml" else job.home / job.file.name
        words = ["--env", shown(source), "--job", shown(place), "--out", shown(self.bundle.folder)]
        return InputError.at(
            shown(self.bundle.folder),
            f"lacks the Python and packages of job {job.name}, for {platform}",
            f"Run `invoke bundle {shlex.join(words)}` where there is internet, and copy the whole "
            "folder again.",
        )


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """Extract a plain file that stays inside the folder. Python 3.11.2 has no such filter."""
    if member.isfile() and (folder / member.name).resolve().is_relative_to(folder.resolve()):
        tar.extract(member, folder, set_attrs=False)
