"""The image stage of the runners that use a registry."""

import re

from trainops.config.cluster import Cluster
from trainops.errors import InputError
from trainops.images.builder import Builder
from trainops.images.lock import wanted_by
from trainops.progress import Stage
from trainops.target import Target


def builder_for(target: Target, stage: Stage | None = None) -> Builder:
    cluster, job = Cluster(target.environment), target.job
    if not cluster.registry_host:
        remedy = "Set trainops_registry, or choose another --env."
        raise InputError.at(f"environment {cluster.environment.name}", "has no registry", remedy)
    wheel = None
    if job.reads_tables:
        from trainops.provision.common_io import wheel_for

        version = ".".join(wanted_by(job).python.split(".")[:2])
        wheel = wheel_for(cluster, version, cluster.settings.trainops_platform.partition("/")[2])
    return Builder(job, cluster, wheel, stage.tell if stage else lambda _: None)


def publish(target: Target, stage: Stage, given: str | None = None) -> tuple[str, str]:
    """Build and push the image. Return it by digest, with a name for the Python in it."""
    if given:
        stage.skip(given)
        return (image := _by_digest(target, given)), image
    with builder_for(target, stage) as builder:
        image = builder.publish()
    stage.detail, stage.skipped = image, not builder.pushed
    return image, builder.dependencies.tag


def _by_digest(target: Target, given: str) -> str:
    if re.fullmatch(r"(sha256:)?[0-9a-f]{64}", given):
        repository = f"{target.environment.settings.trainops_registry}/trainops"
        return f"{repository}@sha256:{given.removeprefix('sha256:')}"
    if not re.fullmatch(r"\S+@sha256:[0-9a-f]{64}", given):
        remedy = "Give what `invoke push` prints: sha256:… or NAME@sha256:…"
        raise InputError.at("--image", f"{given} is not a digest", remedy)
    return given
