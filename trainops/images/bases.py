"""Finds a base image: in the bundle, the environment's registry, the Docker engine or its own."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.config.cluster import Cluster
from trainops.errors import InputError, TrainopsError
from trainops.images import docker_archive
from trainops.images.bundle_source import BundleSource
from trainops.images.oci import Image
from trainops.images.references import Reference
from trainops.images.registry import Registry

if TYPE_CHECKING:
    from trainops.images.engine import Engine

REMEDY = "Check its name. For a private one, `docker login`, or copy it to your own registry."


def find_base(
    name: str,
    cluster: Cluster,
    registry: Registry,
    find_engine: Callable[[], "Engine | None"],
    scratch: Path,
) -> Image:
    """An engine's copy comes before another registry's, as it does in `docker build`."""
    platform, reference = cluster.settings.trainops_platform, Reference.parse(name)
    source, repository = BundleSource.of(cluster.environment), registry.repository_of(reference)
    is_ours = repository.session is registry.session

    def at_its_source() -> Image:
        if source and (path := source.base_image(name, platform.partition("/")[2])):
            return docker_archive.read(source.bundle.checked(path), path, scratch)
        if image := repository.image(reference.digest or reference.tag or "latest", platform):
            return image
        problem = f"is not in its registry, or may not be read.{repository.session.login_problem}"
        raise InputError.at(f"the base image {name}", problem.rstrip("."), REMEDY)

    if not (source or is_ours) and (engine := find_engine()) and engine.has(name):
        return _saved(engine, name, scratch)
    try:
        return at_its_source().require_platform(name, platform)
    except TrainopsError:
        engine = find_engine()
        if engine and not (source or is_ours):  # It may have a mirror, a proxy or a CA.
            engine.pull(name)
        if engine and engine.has(name):
            return _saved(engine, name, scratch)
        raise


def _saved(engine: "Engine", name: str, scratch: Path) -> Image:
    archive = scratch / "base.tar"
    engine.save(name, archive)
    image = docker_archive.read(archive, name, scratch)
    archive.unlink()
    return image.require_platform(name, engine.platform)
