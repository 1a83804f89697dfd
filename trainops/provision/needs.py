"""What a bundle must hold for an environment."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product

from trainops.config.bundle import Need
from trainops.config.cluster import Cluster, Image
from trainops.errors import InputError
from trainops.images.references import Reference
from trainops.provision import common_io, image_archives, pinned, programs, repositories
from trainops.provision.facts import Facts, with_packages
from trainops.provision.gpu import supplies as gpu_supplies
from trainops.provision.npu import supplies as npu_supplies
from trainops.provision.platforms import PACKAGES_OF, Platform

KERNEL = "{kernel}"
LATER_PACKAGES = ("apparmor",)
"""Those that older bundles lack. Hosts can do without them."""


def packages_path(platform: Platform, part: str = "cluster") -> str:
    """Each part has an archive of its own, so that the others neither send nor need it."""
    return f"packages/{platform.key}{'' if part == 'cluster' else f'-{part}'}.tar"


def program_path(name: str, architecture: str) -> str:
    return f"programs/{architecture}/{name}"


def image_path(name: str, architecture: str) -> str:
    return f"images/{architecture}/{name}.tar"


def of_environment(cluster: Cluster, facts: Facts) -> list[Need]:
    settings = cluster.settings
    needs = [need for part in PACKAGES_OF for need in of_part(cluster, part, *facts.layouts)]
    if cluster.exists:
        needs += [_program(cluster, "kubectl", each) for each in sorted(facts.control)]
    as_programs = [
        programs.given(cluster, name, architecture)
        for name, architecture in product(programs.PACKAGES, programs.CONDA_PLATFORMS)
    ]
    files = [
        *(file for file in settings.trainops_bundle_extra if file not in as_programs),
        settings.trainops_cni_manifest,
        *settings.trainops_addon_manifests,
    ]
    if settings.trainops_common_io == "vendor":
        files += settings.trainops_common_io_wheels.values()
    needs += [pinned.need(cluster, file) for file in files if file]
    for layout in facts.layouts:
        needs += [
            *npu_supplies.needs(cluster, layout),
            *gpu_supplies.needs(cluster, layout),
            *common_io.needs(cluster, layout, facts.pythons),
        ]
    return unique(needs)


def of_hosts(cluster: Cluster, *layouts: Mapping[str, Platform]) -> list[Need]:
    """Packages, programs and images. Each layout gives hosts their platforms."""
    hosts = [pair for layout in layouts for pair in layout.items()]
    needs = []
    for host, platform in hosts:
        if host in cluster.nodes:
            architecture, images = platform.architecture, cluster.images_on(host)
            needs += [_program(cluster, name, architecture) for name in programs.PACKAGES]
            needs += [_image(cluster, cluster.images[name], architecture) for name in images]
    return unique([*needs, *_repositories(cluster, hosts, "cluster")])


def of_part(cluster: Cluster, part: str, *layouts: Mapping[str, Platform]) -> list[Need]:
    if part == "cluster":
        return of_hosts(cluster, *layouts)
    hosts = [pair for layout in layouts for pair in layout.items()]
    return list(_repositories(cluster, hosts, part))


def _program(cluster: Cluster, name: str, architecture: str) -> Need:
    return Need(
        program_path(name, architecture),
        {"version": cluster.settings.trainops_kubernetes_version},
        partial(programs.make, cluster, name, architecture),
        partial(programs.origin, cluster, name, architecture),
    )


def _image(cluster: Cluster, image: Image, architecture: str) -> Need:
    if "/" in image.name:
        problem = f"the name {image.name} has a slash in it"
        raise InputError.at(cluster.environment.where("trainops_images"), problem, "Use one word.")
    return Need(
        image_path(image.name, architecture),
        {"reference": Reference.parse(image.reference).on_hosts} if image.reference else {},
        partial(image_archives.make, cluster, image, architecture),
        partial(image_archives.origin, image),
    )


def _repositories(cluster: Cluster, hosts: list[tuple[str, Platform]], part: str) -> Iterator[Need]:
    """Yield one package repository for each platform, whatever its hosts' kernels."""
    wanted: dict[Platform, set[str]] = {}
    for host, platform in hosts:
        if host not in with_packages(cluster):
            continue
        names = PACKAGES_OF[part](
            cluster, host, replace(platform, kernel=platform.kernel or KERNEL)
        )
        if unfilled := [name for name in names if KERNEL in name]:
            remedy = "Add --kernel with what `uname -r` prints there."
            raise InputError.at(host, f"{unfilled[0]} depends on the kernel release", remedy)
        if names:
            wanted.setdefault(replace(platform, kernel=""), set()).update(names)
    for platform, packages in wanted.items():
        yield Need(
            packages_path(platform, part),
            {"packages": sorted(packages)},
            partial(repositories.make, cluster, platform, sorted(packages)),
            partial(repositories.origin, cluster, platform),
            LATER_PACKAGES,
        )


def unique(needs: list[Need]) -> list[Need]:
    return list({need.path: need for need in needs}.values())
