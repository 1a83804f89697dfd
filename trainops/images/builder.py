"""Building and pushing. What the registry or the engine already has is not made again."""

import subprocess
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.job import Job
from trainops.errors import StageError
from trainops.images import code, recipe
from trainops.images.bundle_source import BundleSource
from trainops.images.recipe import Recipe
from trainops.images.registry import Registry, RegistryUnreachable

if TYPE_CHECKING:
    from trainops.images.engine import Engine, Tell

DOCKERFILE = "trainops.Dockerfile"


class Builder(ExitStack):
    """Builds and pushes a job's images. Docker is contacted only if there is work for it."""

    def __init__(self, job: Job, cluster: Cluster, common_io: Path | None, tell: "Tell") -> None:
        super().__init__()
        self.cluster = cluster
        self.tell = tell
        self.registry = Registry(cluster)
        self.dependencies = recipe.dependencies(job, cluster)
        self.code = recipe.with_code(job, self.reference(self.dependencies), common_io)
        self.built: list[str] = []
        self.pushed: list[str] = []

    def reference(self, image: Recipe) -> str:
        return f"{self.registry.repository}:{image.tag}"

    def in_registry(self, image: Recipe) -> str | None:
        """The image's reference by digest, or None if the registry lacks it."""
        try:
            digest = self.registry.digest_of(image.tag)
        except RegistryUnreachable:
            if not self.cluster.settings.trainops_builder:
                raise
            digest = self.engine.digest_in_registry(self.reference(image))
        return digest and f"{self.registry.repository}@{digest}"

    def build(self) -> str:
        if not self.in_registry(self.code):
            self._ensure_built()
        return self.reference(self.code)

    def build_packed(self) -> str:
        """Build the packed image in the engine, whatever the registry has. Return its name."""
        self._ensure_built()
        packed = recipe.packed(self.reference(self.code))
        if not self.engine.has(self.reference(packed)):
            self._build(packed)
        return self.reference(packed)

    def publish(self) -> str:
        """Build and push what the registry lacks. Return the job's image, by digest."""
        if found := self.in_registry(self.code):
            return found
        self._ensure_built()
        if not self.in_registry(self.dependencies):
            self._push(self.dependencies)
        return f"{self.registry.repository}@{self._push(self.code)}"

    @cached_property
    def engine(self) -> "Engine":
        from trainops.images.engine import connect

        return self.enter_context(connect(self.cluster, self.registry, self.tell))

    def _ensure_built(self) -> None:
        dependencies = self.reference(self.dependencies)
        if not self.engine.has(dependencies):
            if self.in_registry(self.dependencies):
                self.engine.pull(dependencies)
            else:
                self._build(self.dependencies)
        if not self.engine.has(self.reference(self.code)):
            self._build(self.code)

    def _build(self, image: Recipe) -> None:
        dockerfile = image.dockerfile
        if image.base and not self.engine.has(image.base):
            dockerfile = dockerfile.replace(image.base, self._fetch_base(image.base))
        self.tell(f"collecting the files of {image.tag}")
        paths.cache().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=paths.cache()) as folder:
            context, archive = Path(folder, "context"), Path(folder, "context.tar")
            context.mkdir()
            image.fill(context)
            if image.base:  # Whatever this machine's umask, a pod's user must be able to read it.
                code.grant_all(context, 0o444)
            (context / DOCKERFILE).write_text(dockerfile)
            # Python's tarfile takes several times as long over the files of a framework.
            names = sorted(path.name for path in context.iterdir())
            if subprocess.run(["tar", "-cf", archive, "-C", context, "--", *names]).returncode:
                raise StageError.at(archive, "could not be written", "Free some disk space.")
            with archive.open("rb") as file:
                self.engine.build(self.reference(image), file, DOCKERFILE, image.base and "none")
        self.built.append(image.tag)

    def _fetch_base(self, base: str) -> str:
        """Load or pull a base image, and return its local name. A bundle's has only a tag."""
        source = BundleSource.of(self.cluster.environment)
        if source and (path := source.base_image(base, self.engine.platform.partition("/")[2])):
            self.engine.load(source.bundle.checked(path))
            return str(source.bundle.about(path)["reference"])
        self.engine.pull(base)
        return base

    def _push(self, image: Recipe) -> str:
        digest = self.engine.push(self.reference(image))
        self.pushed.append(image.tag)
        return digest
