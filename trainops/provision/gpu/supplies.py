"""What the inventory gives its NVIDIA hosts: checked as a whole, and carried in the bundle."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from trainops.config.bundle import Need
from trainops.config.cluster import Cluster
from trainops.config.settings import PinnedFile
from trainops.errors import Finding, raise_on_errors
from trainops.provision import image_archives, pinned, repositories
from trainops.provision.gpu import catalog
from trainops.provision.gpu.settings import settings_of
from trainops.provision.platforms import Platform


def needs(cluster: Cluster, platforms: Mapping[str, Platform]) -> Iterator[Need]:
    for host in (host for host in cluster.gpu if host in platforms):
        files = _packages(cluster, host, platforms[host])
        yield from (pinned.need(cluster, file) for file in files)
        if files:
            yield dependencies(cluster, host, platforms[host])
        if image := settings_of(cluster, host).gpu_device_plugin:
            yield pinned.need(cluster, image)


def dependencies(cluster: Cluster, host: str, platform: Platform) -> Need:
    """What the packages need of the distribution. Drivers conflict, so each list has its own."""
    files, platform = _packages(cluster, host, platform), replace(platform, kernel="")
    digest = hashlib.sha256(" ".join(sorted(file.sha256 for file in files)).encode()).hexdigest()

    def make(target: Path) -> None:
        paths = [str(pinned.obtain(cluster, file).absolute()) for file in files]
        repositories.make(cluster, platform, paths, target)

    path = f"packages/{platform.key}-gpu-{digest[:12]}.tar"
    return Need(path, {}, make, partial(repositories.origin, cluster, platform))


def refuse_mistakes(cluster: Cluster, platforms: Mapping[str, Platform]) -> None:
    """Raise whatever would stop these hosts half way, before any of them is changed."""
    files = [file for host in platforms for file in _packages(cluster, host, platforms[host])]
    raise_on_errors(pinned.problems(cluster, files))
    for architecture, image in plugin_images(cluster, platforms).items():
        image_archives.check(pinned.obtain(cluster, image), pinned.name_of(image), architecture)


def plugin_images(cluster: Cluster, platforms: Mapping[str, Platform]) -> dict[str, PinnedFile]:
    """The device plugin's archive for each architecture of those hosts that are nodes."""
    images: dict[str, PinnedFile] = {}
    for host, platform in platforms.items():
        if host in cluster.nodes and (image := settings_of(cluster, host).gpu_device_plugin):
            raise_on_errors(_unusable(cluster, host, image, images.get(platform.architecture)))
            images[platform.architecture] = image
    return images


def _unusable(
    cluster: Cluster, host: str, image: PinnedFile, other: PinnedFile | None
) -> Iterator[Finding]:
    if not cluster.registry_host:
        problem = "gpu_device_plugin has no registry to be pushed to"
        yield Finding(cluster.environment.where(), problem, "Set trainops_registry.")
    if other and other.sha256 != image.sha256:
        problem = f"has another gpu_device_plugin than {pinned.name_of(other)}"
        yield Finding(host, problem, "Give all nodes of one architecture the same image.")


def _packages(cluster: Cluster, host: str, platform: Platform) -> list[PinnedFile]:
    listed = catalog.recognise(settings_of(cluster, host).gpu_packages, host)
    return [
        one.file for one in catalog.choose(listed, platform.family, platform.architecture, host)
    ]
