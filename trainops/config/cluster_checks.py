"""Inventory mistakes that are refused before any host is touched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address

from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.config.role_variables import check_role_variables
from trainops.config.versions import NEWEST_TO_INSTALL, OLDEST_TO_INSTALL, numbers
from trainops.errors import Finding, did_you_mean, listing

GROUPS = (
    "control_plane",
    "workers",
    "header",
    "registry",
    "npu",
    "gpu",
    "trainers",
    "trainops_monitoring",
    "retired",
)


def check_cluster(cluster: Cluster, is_needed: bool = False) -> list[Finding]:
    """Check the inventory's cluster. With `is_needed`, having none is a mistake."""
    findings = list(_shape(cluster, is_needed))
    for check in (_version, _hosts, _ranges, _registry, _files, _storage):
        findings += check(cluster)
    return findings


def check_names(environment: Environment) -> Iterator[Finding]:
    """Warn of misspelt groups and role variables."""
    yield from check_role_variables(environment)
    for group in sorted(environment.inventory.groups.keys() - {*GROUPS, "all", "ungrouped"}):
        if hint := did_you_mean(group, GROUPS):
            problem = f"no role is played by the group {group}"
            remedy = f"{hint}Groups are {listing(GROUPS)}."
            yield Finding(environment.where(), problem, remedy, "warning")


def _shape(cluster: Cluster, is_needed: bool) -> Iterator[Finding]:
    settings, where = cluster.settings, cluster.environment.where
    count = len(cluster.control_plane)
    groups = cluster.environment.inventory.groups
    yield from check_names(cluster.environment)
    if cluster.is_existing and (cluster.nodes or cluster.retired):
        yield Finding(
            where("trainops_kube_context"),
            "an existing cluster is named, and the inventory lists nodes too",
            "List only a header. For a new cluster, drop the context.",
        )
    elif not cluster.exists and (cluster.workers or is_needed):
        remedy = "List one or three hosts under control_plane, or set trainops_kube_context."
        yield Finding(where(), "there is no control plane", remedy)
    # While one of three is being replaced, two is all there can be.
    if count and count % 2 == 0 and not set(cluster.retired) & set(groups["control_plane"]):
        problem = f"control_plane has {count} hosts, and etcd needs an odd number"
        yield Finding(where(), problem, "Use one or three.")
    if count > 1 and not settings.trainops_control_plane_endpoint:
        remedy = "Set trainops_control_plane_endpoint to your load balancer's HOST:PORT."
        yield Finding(where(), "several control-plane nodes need one address in front", remedy)
    if count and not settings.trainops_kubernetes_image_repository:
        remedy = "Name the registry that Kubernetes' own images come from, or a mirror of it."
        yield Finding(where(), "trainops_kubernetes_image_repository is not set", remedy)
    hosts = cluster.environment.inventory.hosts
    for name in ("trainops_kube_via", "trainops_builder"):
        if (host := getattr(settings, name)) and host not in hosts:
            remedy = f"{did_you_mean(host, hosts)}List it in the inventory."
            yield Finding(where(name), f"{host} is not a host of the inventory", remedy)


def _version(cluster: Cluster) -> Iterator[Finding]:
    name, version = "trainops_kubernetes_version", cluster.settings.trainops_kubernetes_version
    where = cluster.environment.where(name)
    remedy = f"trainops installs {OLDEST_TO_INSTALL} to {NEWEST_TO_INSTALL}."
    if cluster.control_plane and numbers(version) < numbers(OLDEST_TO_INSTALL):
        yield Finding(where, f"Kubernetes {version} is too old", remedy)
    elif cluster.control_plane and numbers(version) > numbers(NEWEST_TO_INSTALL):
        yield Finding(where, f"Kubernetes {version} is newer than this trainops", remedy, "warning")


def _hosts(cluster: Cluster) -> Iterator[Finding]:
    seen: dict[tuple[str, ...], str] = {}
    for host in cluster.hosts + cluster.retired:
        found = cluster.environment.inventory.resolve(host, ("ansible_host", "ansible_port"))
        where, address = found.where(("ansible_host",)), cluster.address_of(host)
        yield from found.findings
        if host in cluster.nodes and not re.fullmatch(
            r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", host.lower()
        ):
            yield Finding(
                where, f"{host} cannot be a node's name", "Use letters, digits, - and dots."
            )
        port = str(found.data.get("ansible_port", 22))
        for kind, *key in (("name", host.lower()), ("address", address, port)):
            if (other := seen.setdefault((kind, *key), host)) != host:
                problem = f"{host} has the same {kind} as {other} ({key[0]})"
                yield Finding(where, problem, "List each machine once.")


def _ranges(cluster: Cluster) -> Iterator[Finding]:
    if not cluster.control_plane:
        return
    where, remedy = cluster.environment.where, "Choose a range that nothing else at the site uses."
    ranges = {
        n: getattr(cluster.settings, n) for n in ("trainops_pod_cidr", "trainops_service_cidr")
    }
    pods, services = ranges.values()
    if pods.overlaps(services):
        yield Finding(
            where("trainops_pod_cidr"), f"pods ({pods}) overlap services ({services})", remedy
        )
    if pods.num_addresses < 256 * len(cluster.nodes):
        problem = f"{pods} is too small to give {len(cluster.nodes)} nodes a /24 each"
        yield Finding(where("trainops_pod_cidr"), problem, "Use a /16.")
    for host in cluster.hosts:
        for name, network in ranges.items():
            with suppress(ValueError):  # A host name.
                if IPv4Address(cluster.address_of(host)) in network:
                    yield Finding(
                        where(name), f"{name} ({network}) holds the address of {host}", remedy
                    )


def _registry(cluster: Cluster) -> Iterator[Finding]:
    settings, where = cluster.settings, cluster.environment.where
    push = ["trainops_registry_username", "trainops_registry_password"]
    pull = ["trainops_registry_pull_username", "trainops_registry_pull_password"]
    given = {name: value for name in push + pull if (value := getattr(settings, name))}
    needed = push if cluster.registry or given.keys() & push else []
    needed = needed + pull if given.keys() & pull else needed
    for name in ["trainops_registry", *needed] if needed else ():
        if not getattr(settings, name):
            remedy = "A login needs a registry, a user name and a password."
            yield Finding(where(name), f"{name} is empty or missing", remedy)
    for name, other in zip(pull, push, strict=True):
        if name in given and given[name] == given.get(other):
            remedy = "Hosts and the cluster get this login, so give it an account of its own."
            yield Finding(where(name), f"{name} is the same as {other}", remedy)
    if cluster.registry and pull[0] in given:
        problem = "the registry that trainops hosts lets every login push, this one too"
        remedy = "To enforce the difference, use a registry with rights, such as Harbor or ACR."
        yield Finding(where(pull[0]), problem, remedy, "warning")


def _files(cluster: Cluster) -> Iterator[Finding]:
    environment, ca = cluster.environment, cluster.settings.trainops_registry_ca
    if ca and not environment.path(ca).is_file():
        remedy = "Paths start from the inventory's folder."
        yield Finding(environment.where("trainops_registry_ca"), f"{ca} does not exist", remedy)


def _storage(cluster: Cluster) -> Iterator[Finding]:
    source = cluster.settings.trainops_storage_source
    if not source or re.fullmatch(r"[^\s/\\]+:/.*", source):
        return
    for host in cluster.nodes:
        variables = cluster.environment.inventory.resolve(host, ["base_storage_type"]).data
        if str(variables.get("base_storage_type", "nfs")).startswith("nfs"):
            yield Finding(
                cluster.environment.where("trainops_storage_source"),
                f"trainops_storage_source ({source}) is not an NFS export",
                "Write it like HOST:/export. For another file system, set base_storage_type.",
            )
            return
