"""The facts that roles read: `trainops`, and each host's `trainops_host`. They hold no secrets."""

import re
from typing import Any

from trainops.config.bundle import Bundle
from trainops.config.cluster import POD_USER, Cluster
from trainops.config.cluster_checks import check_cluster
from trainops.errors import Finding, raise_on_errors
from trainops.provision import monitoring
from trainops.provision.registry import docker_settings


def check_inventory(cluster: Cluster) -> list[Finding]:
    """Raise the errors of the inventory and the bundle, and return the inventory's warnings."""
    warnings = raise_on_errors(check_cluster(cluster))
    if bundle := Bundle.of(cluster, is_thorough=False):
        raise_on_errors(bundle.verify())
    return warnings


def shared_variables(cluster: Cluster) -> dict[str, Any]:
    settings = cluster.settings
    references = {name: image.reference for name, image in cluster.images.items()}
    is_shared_folder = not settings.trainops_storage_class
    return {
        "name": cluster.environment.name,
        "hosts": cluster.hosts,
        "nodes": cluster.nodes,
        "control_plane": cluster.control_plane,
        "trainers": cluster.trainers,
        "gpu": cluster.gpu,
        "retired": cluster.retired,
        "has_cluster": cluster.exists,
        "kubernetes": {
            "fixed": cluster.fixed,
            **cluster.fixed,
            "image_repository": settings.trainops_kubernetes_image_repository.rstrip("/"),
            "etcd_tag": settings.trainops_etcd_tag,
            "coredns_tag": settings.trainops_coredns_tag,
            "pause_image": references.get("pause"),
            "etcd_image": references.get("etcd"),
            "has_own_cni": settings.trainops_cni_manifest is not None,
        },
        "registry": {
            "host": cluster.registry_host,
            "port": str(cluster.registry_port),
            "username": settings.trainops_registry_username,
            "pull_username": settings.trainops_registry_pull_username,
            "mirrors": settings.trainops_registry_mirrors,
            "docker_settings": docker_settings(cluster),
        },
        "monitoring": {
            "hosts": cluster.monitored,
            "servers": cluster.monitoring,
            "with_exporter": cluster.with_exporter,
            "targets": monitoring.targets(cluster),
        },
        "storage": {
            "path": settings.trainops_storage_path,
            "source": settings.trainops_storage_source,
            "unit": mount_unit(settings.trainops_storage_path),
            "owner": POD_USER if is_shared_folder and settings.trainops_non_root else None,
        },
    }


def mount_unit(path: str) -> str:
    """Return systemd's name for the mount on a folder, as `systemd-escape --path` does."""
    name = "/".join(filter(None, path.split("/"))).encode()
    escaped = re.sub(rb"^\.|[^\w:./]", lambda match: b"\\x%02x" % ord(match[0]), name)
    return escaped.decode().replace("/", "-") + ".mount"
