"""What the role monitoring puts on a host: the exporter, its settings, and Prometheus's targets."""

import glob
import io
import re
import zipfile
from collections.abc import Mapping
from typing import Any

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.document import read_yaml
from trainops.config.values import is_on
from trainops.provision.survey import NODE_EXPORTER_PORT, SERVERS
from trainops_exporter.certificates import PATTERNS

FOLDER = "/etc/trainops/monitoring"
PROGRAM = "/usr/local/lib/trainops/exporter.pyz"
PACKAGES = ("trainops_exporter", "trainops_ascend", "trainops_files", "trainops_supervisor")
DISKS = (
    *("/", "/var/log", "/var/lib/containerd", "/var/lib/kubelet", "/var/lib/docker"),
    *("/var/lib/etcd", "/var/lib/prometheus"),
)
"""Those that a host lacks are left out, and those on one disk count once."""


def targets(cluster: Cluster) -> dict[str, str]:
    """From the inventory alone, so that a host that is down stays a target."""
    found = {}
    for host in cluster.monitored:
        names = ("monitoring_address", "kubernetes_node_ip")
        stated = (cluster.environment.inventory.variable(host, name) for name in names)
        address = next(filter(None, stated), cluster.address_of(host))
        has_port = re.fullmatch(r"(\[.*\]|[^:]*):\d+", address)
        found[host] = address if has_port else f"{address}:{NODE_EXPORTER_PORT}"
    return found


def disks(cluster: Cluster, host: str, ssh_user: str = "") -> list[str]:
    """The folders that trainops fills on a host, other than shared storage."""
    found = [*DISKS, backup_dir(cluster, host)]
    if host in cluster.registry:
        found.append(_role_variable(cluster, host, "registry", "registry_data_dir"))
    if ssh_user:
        work_dir = work_dir_of(cluster).removeprefix("~/")
        found.append(work_dir if work_dir.startswith("/") else f"~{ssh_user}/{work_dir}")
    return list(filter(None, found))


def work_dir_of(cluster: Cluster) -> str:
    return cluster.settings.trainops_work_dir or "~/trainops"


def storage_path(cluster: Cluster, host: str) -> str:
    """Shared storage, if it is a folder of this host."""
    is_folder = host in cluster.nodes and not cluster.settings.trainops_storage_class
    return cluster.settings.trainops_storage_path if is_folder else ""


def backup_dir(cluster: Cluster, host: str) -> str:
    """Empty unless the timer saves etcd there."""
    if host not in cluster.control_plane:
        return ""
    is_enabled = is_on(_role_variable(cluster, host, "etcd_backup", "etcd_backup_enabled"))
    return _role_variable(cluster, host, "etcd_backup", "etcd_backup_dir") if is_enabled else ""


def certificates(cluster: Cluster) -> list[str]:
    """Patterns of the files whose expiry would stop the cluster or its pulls."""
    return [*PATTERNS, glob.escape(f"/etc/docker/certs.d/{cluster.registry_host}/ca.crt")]


def exporter_config(cluster: Cluster, host: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The content of exporter.json. `given` are the options of the plugin trainops_exporter."""
    settings, is_leader = cluster.settings, host in cluster.control_plane
    prometheus, alertmanager = (f"http://127.0.0.1:{port}" for port in SERVERS.values())
    return {
        "format": 1,
        "env": cluster.environment.name,
        "host": host,
        "seconds": 45,
        "state_dir": "/run/trainops-exporter",  # It must work when the disk is full.
        "textfile_dir": given["textfile_dir"],
        "webhook_file": f"{FOLDER}/webhook.json",
        "disks": disks(cluster, host, given["ssh_user"]) + given["disks"],
        "storage": given["storage_path"] or storage_path(cluster, host),
        "is_mounted": bool(given["storage_path"] or settings.trainops_storage_source),
        "certificates": certificates(cluster),
        "etcd_backups": backup_dir(cluster, host),
        "kubeconfig": given["kubeconfig"] or ("/etc/kubernetes/admin.conf" if is_leader else ""),
        "namespace": settings.trainops_namespace,
        "reads_nodes": is_leader,
        "ssh_user": given["ssh_user"],
        "work_dir": work_dir_of(cluster),
        "prometheus": prometheus if host in cluster.monitoring else "",
        "alertmanager": alertmanager if host in cluster.monitoring else "",
    }


def program() -> bytes:
    """The exporter as one file for Python to run. The same code gives the same bytes."""
    runtime, archive = paths.SOURCE / "runtime", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        start = "from trainops_exporter.__main__ import main\nmain()\n"
        zipped.writestr(zipfile.ZipInfo("__main__.py"), start)
        for file in sorted(f for package in PACKAGES for f in (runtime / package).glob("*.py")):
            name = file.relative_to(runtime).as_posix()
            zipped.writestr(zipfile.ZipInfo(name), file.read_bytes())
    return archive.getvalue()


def _role_variable(cluster: Cluster, host: str, role: str, name: str) -> str:
    defaults = read_yaml(paths.SOURCE / "roles" / role / "defaults/main.yml").data
    return str((defaults | cluster.environment.inventory.resolve(host, [name]).data)[name])
