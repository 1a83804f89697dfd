"""Building and pushing. What the registry has is not made again.

An image is assembled here if its Dockerfile is plain enough, and otherwise built by Docker.
"""

import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.job import Job
from trainops.images import docker_archive, layers, recipe
from trainops.images.assembly import Tell, Transfer, assemble
from trainops.images.bases import find_base
from trainops.images.bundle_source import BundleSource
from trainops.images.layout import Layout
from trainops.images.oci import Image, Store
from trainops.images.recipe import Recipe
from trainops.images.registry import Registry
from trainops.images.registry_session import RegistryUnreachable
from trainops.images.scratch import scratch_folder

if TYPE_CHECKING:
    from trainops.images.engine import Engine

DOCKERFILE = "trainops.Dockerfile"


class Builder(ExitStack):
    """Builds and pushes a job's images. Docker is contacted only if there is work for it."""

    def __init__(self, job: Job, cluster: Cluster, common_io: Path | None, tell: Tell) -> None:
        super().__init__()
        self.cluster = cluster
        self.tell = tell
        self.platform = cluster.settings.trainops_platform
        self.registry = Registry(cluster)
        self.layout = Layout(paths.home() / cluster.environment.name / "images", self.registry.name)
        self.dependencies = recipe.dependencies(job, cluster)
        self.code = recipe.with_code(job, self.reference(self.dependencies), common_io)
        self.built: list[str] = []
        self.pushed: list[str] = []
        self.is_in_layout = False
        """Whether `build` has left the image there."""
        self._doubted: set[str] = set()

    def reference(self, image: Recipe) -> str:
        return f"{self.registry.name}:{image.tag}"

    def in_registry(self, image: Recipe) -> str | None:
        """The image's reference by digest, or None if the registry lacks it."""
        if image.tag in self._doubted:
            return None
        try:
            digest = self.registry.digest_of(image.tag)
        except RegistryUnreachable:
            if not self.cluster.settings.trainops_builder:
                raise
            digest = self.engine.digest_in_registry(self.reference(image))
        return digest and f"{self.registry.name}@{digest}"

    def start_over(self) -> None:
        """Make both images again, in case the base has been fixed under the same tag."""
        self._doubted = {self.dependencies.tag, self.code.tag}

    def dependencies_of(self, image: str) -> str:
        """Name the dependency layers that a pushed image really has. Their tag may have moved."""
        tag, digests = self.dependencies.tag, []
        with suppress(RegistryUnreachable):
            own = self.registry.image(image.partition("@")[2], self.platform)
            below = self.registry.image(tag, self.platform)
            digests = [layer.digest for layer in own.layers] if own else []
            digests = digests[: len(below.layers)] if below else digests
        return " ".join([tag, *digests])

    def build(self) -> str:
        """Leave the job's image in the OCI layout if it is assembled, and in any Docker engine."""
        name, engine = self.reference(self.code), self._find_engine()
        base = self._dependencies_in(self.layout) if self._is_plain else None
        if base is None or base.has_triggers:
            if not ((engine and engine.has(name)) or self.in_registry(self.code)):
                self._build_in_engine()
            return name
        image = self.layout.image(self.code.tag, self.platform)
        image = image or self._assemble(self.code, base, self.layout)[0]
        self.is_in_layout = True
        if engine and not engine.has(name):
            self.tell("loading it into Docker")
            both = {self.reference(self.dependencies): base, name: image}
            engine.load(docker_archive.write(both))
        return name

    def build_packed(self) -> str:
        """Build the packed image in the engine, whatever the registry has. Return its name."""
        self._build_in_engine()
        packed = recipe.packed(self.reference(self.code))
        if not self.engine.has(self.reference(packed)):
            self._build(packed)
        return self.reference(packed)

    def publish(self) -> str:
        """Build and push what the registry lacks. Return the job's image, by digest."""
        if found := self.in_registry(self.code):
            return found
        base = self._dependencies_in(self.registry) if self._is_plain else None
        if base is None and not self.in_registry(self.dependencies):
            self._dependencies_in_engine()
            self._push(self.dependencies)
            base = self._dependencies_in(self.registry) if self._is_plain else None
        if base is None or base.has_triggers:
            self._build_in_engine()
            return f"{self.registry.name}@{self._push(self.code)}"
        return f"{self.registry.name}@{self._assemble(self.code, base, self.registry)[1]}"

    @cached_property
    def engine(self) -> "Engine":
        from trainops.images.engine import connect

        return self.enter_context(connect(self.cluster, self.registry, self.tell))

    def _find_engine(self) -> "Engine | None":
        from trainops.images.engine import NoEngine

        with suppress(NoEngine):
            return self.engine
        return None

    @cached_property
    def _scratch(self) -> Path:
        return self.enter_context(scratch_folder())

    @property
    def _is_plain(self) -> bool:
        """Whether the code image may be assembled. Only Docker would run a test of its own."""
        code = self.code.instructions
        return bool(code and not code.import_test) and not self.cluster.settings.trainops_builder

    def _dependencies_in(self, store: Store) -> Image | None:
        """Find, copy or assemble the dependency image. None if it needs Docker."""
        wanted, image = self.dependencies, None
        if wanted.tag not in self._doubted:
            if image := store.image(wanted.tag, self.platform):
                return image
            other = self.layout if store is self.registry else self.registry
            with suppress(RegistryUnreachable):  # `build` can do without it.
                image = other.image(wanted.tag, self.platform)
        if image:
            with Transfer(store, self.tell) as transfer:
                self._finish(transfer, wanted, image)
        elif wanted.instructions:
            name = wanted.instructions.base
            self.tell(f"reading {name}")
            base = find_base(name, self.cluster, self.registry, self._find_engine, self._scratch)
            if not base.has_triggers:
                self._assemble(wanted, base, store)
        return store.image(wanted.tag, self.platform)

    def _assemble(self, wanted: Recipe, base: Image, store: Store) -> tuple[Image, str]:
        assert wanted.instructions is not None
        with Transfer(store, self.tell) as transfer:
            transfer.start(*base.layers)
            transfer.tell(f"collecting the files of {wanted.tag}")
            context = wanted.context_in(self._scratch)
            image = assemble(wanted.instructions, base, context, transfer, self._scratch)
            self.built.append(wanted.tag)
            return image, self._finish(transfer, wanted, image)

    def _finish(self, transfer: Transfer, wanted: Recipe, image: Image) -> str:
        digest = transfer.finish(wanted.tag, image)
        if transfer.store is self.registry:
            self.pushed.append(wanted.tag)
        return digest

    def _build_in_engine(self) -> None:
        self._dependencies_in_engine()
        if not self.engine.has(self.reference(self.code)):
            self._build(self.code)

    def _dependencies_in_engine(self) -> None:
        if not self.engine.has(name := self.reference(self.dependencies)):
            if self.in_registry(self.dependencies):
                self.engine.pull(name)
            else:
                self._build(self.dependencies)

    def _build(self, image: Recipe) -> None:
        dockerfile = image.dockerfile
        if image.base and not self.engine.has(image.base):
            dockerfile = dockerfile.replace(image.base, self._fetch_base(image.base))
        self.tell(f"collecting the files of {image.tag}")
        context = image.context_in(self._scratch)
        (context / DOCKERFILE).write_text(dockerfile)
        with tempfile.TemporaryFile(dir=self._scratch) as archive:
            archive.writelines(layers.tar_of(context))
            self.engine.build(self.reference(image), archive, DOCKERFILE, image.base and "none")
        self.built.append(image.tag)

    def _fetch_base(self, base: str) -> str:
        """Load or pull a base image, and return its local name. A bundle's has only a tag."""
        source = BundleSource.of(self.cluster.environment)
        if source and (path := source.base_image(base, self.platform.partition("/")[2])):
            with source.bundle.checked(path).open("rb") as archive:
                self.engine.load(archive)
            return str(source.bundle.about(path)["reference"])
        self.engine.pull(base)
        return base

    def _push(self, image: Recipe) -> str:
        digest = self.engine.push(self.reference(image))
        self.pushed.append(image.tag)
        return digest
