"""The facts that roles read: `trainops`, and each host's `trainops_host`. They hold no secrets."""

import hashlib
from dataclasses import asdict
from typing import Any

from trainops.config.bundle import Bundle
from trainops.config.cluster import Cluster
from trainops.config.cluster_checks import check_cluster
from trainops.errors import Finding, InputError, raise_on_errors
from trainops.provision import needs
from trainops.provision.facts import with_packages
from trainops.provision.platforms import Platform, system_packages, trainer_packages
from trainops.provision.registry import trust_files


def check_inventory(cluster: Cluster) -> list[Finding]:
    """Raise the errors of the inventory and the bundle, and return the inventory's warnings."""
    warnings = raise_on_errors(check_cluster(cluster))
    if bundle := Bundle.of(cluster, is_thorough=False):
        raise_on_errors(bundle.verify())
    return warnings


def shared_variables(cluster: Cluster) -> dict[str, Any]:
    settings = cluster.settings
    references = {name: image.reference for name, image in cluster.images.items()}
    return {
        "name": cluster.environment.name,
        "hosts": cluster.hosts,
        "nodes": cluster.nodes,
        "control_plane": cluster.control_plane,
        "trainers": cluster.trainers,
        "retired": cluster.retired,
        "has_cluster": cluster.exists,
        "kubernetes": {
            "fixed": _fixed(cluster),
            **_fixed(cluster),
            "image_repository": settings.trainops_kubernetes_image_repository.rstrip("/"),
            "etcd_tag": settings.trainops_etcd_tag,
            "coredns_tag": settings.trainops_coredns_tag,
            "pause_image": references.get("pause"),
            "etcd_image": references.get("etcd"),
            "has_own_cni": settings.trainops_cni_manifest is not None,
        },
        "registry": {
            "host": cluster.registry_host,
            "port": cluster.registry_host.partition(":")[2] or "443",
            "username": settings.trainops_registry_username,
            "mirrors": settings.trainops_registry_mirrors,
        },
        "storage": {
            "path": settings.trainops_storage_path,
            "source": settings.trainops_storage_source,
        },
    }


def host_variables(cluster: Cluster, host: str, state: dict[str, Any]) -> dict[str, Any]:
    is_node = host in cluster.nodes
    files = trust_files(cluster, for_containerd=is_node)
    facts = {
        "host": host,
        **{key: state[key] for key in ("address", "has_swap", "has_docker")},
        "missing_registry_files": [
            {"path": path, "content": text}
            for path, text in files.items()
            if state["files"][path] != hashlib.sha256(text.encode()).hexdigest()
        ],
    }
    if host not in with_packages(cluster):
        return facts

    platform = Platform.of(
        host, *(state[k] for k in ("distribution", "release", "machine", "kernel"))
    )
    packages = system_packages(cluster, host, platform)
    bundle = Bundle.of(cluster)
    if bundle:
        raise_on_errors(bundle.lacks(needs.of_hosts(cluster, {host: platform})))
    installed = set(state["packages"].split())
    facts |= {
        "platform": asdict(platform),
        **{key: platform.data[key] for key in ("cni_bin_dir", "clock", "registry")},
        "missing_packages": [name for name in packages if name not in installed],
        "package_archive": bundle and str(bundle.folder / needs.packages_path(platform)),
        "has_docker": state["has_docker"]
        or any(n.startswith(("docker.", "docker-ce", "moby")) for n in packages),
    }
    if host in cluster.trainers:
        wanted = trainer_packages(cluster, host, platform)
        facts["trainer"] = {
            "user": state["user"],
            "missing_packages": [name for name in wanted if name not in installed],
            "mpi_bin_dir": platform.data["mpi_bin_dir"],
        }
    return facts | (_node(cluster, host, platform, state["kubernetes"]) if is_node else {})


def _fixed(cluster: Cluster) -> dict[str, str]:
    """What cannot be changed once the cluster exists."""
    settings = cluster.settings
    endpoint = settings.trainops_control_plane_endpoint
    return {
        "version": settings.trainops_kubernetes_version,
        "endpoint": endpoint if ":" in endpoint or not endpoint else f"{endpoint}:6443",
        "pod_cidr": str(settings.trainops_pod_cidr),
        "service_cidr": str(settings.trainops_service_cidr),
    }


def _node(cluster: Cluster, host: str, platform: Platform, state: dict[str, Any]) -> dict[str, Any]:
    if state["is_foreign"]:
        raise InputError.at(
            host,
            "is a node of a cluster that trainops did not install",
            "To use that cluster, set trainops_kube_context and list no nodes.",
        )
    version = f"v{cluster.settings.trainops_kubernetes_version}"
    found = state["fixed"]
    if version in state["programs"]["kubelet"].split():  # It may have been upgraded by hand.
        found = {key: value for key, value in found.items() if key != "version"}
    raise_on_errors(
        Finding(
            host,
            f"its cluster was made with {key} {found[key] or 'unset'}, not {value or 'unset'}",
            "Put the inventory back, or make the change with kubeadm first, or `invoke reset`.",
        )
        for key, value in _fixed(cluster).items()
        if found.get(key, value) != value
    )
    programs, images = [], []
    if bundle := Bundle.of(cluster):
        stale = [name for name, text in state["programs"].items() if version not in text.split()]
        programs = [
            str(bundle.folder / needs.program_path(n, platform.architecture)) for n in stale
        ]
        for name in cluster.images_on(host):
            archive = needs.image_path(name, platform.architecture)
            if bundle.about(archive)["reference"] not in state["images"]:
                images.append(str(bundle.folder / archive))
    return {"is_member": state["is_member"], "missing_programs": programs, "missing_images": images}
