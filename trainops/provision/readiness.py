"""Skip the playbooks when nothing that they depend on has changed since they last ran.

After a playbook has found or left everything in order, a digest is saved. It covers the inventory,
the playbooks, roles and plugins, this package, and a few quick probes of each host and the cluster.
Drift that the probes miss, such as a removed package, is found only by running the playbook.
"""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.settings import ONLY_FOR_RUNS
from trainops.errors import TrainopsError
from trainops.images.code import digest
from trainops.provision.access import PARALLEL
from trainops.remote.kubectl import PULL_SECRET, RUN_SECRET, Kubectl
from trainops.remote.ssh import Ssh, write_private
from trainops.runs.secrets import secret_files

# Needs no root. Its output only has to be the same each time.
NODE_PROBE = """
systemctl show --property=ActiveState,UnitFileState containerd docker kubelet \
  trainops-pod-network trainops-pod-routes firewalld
stat -c '%n %Y' /etc/trainops/* /etc/containerd/config.toml /etc/docker/daemon.json \
  /etc/docker/certs.d/*/* /etc/cni/net.d/* /usr/bin/kubelet ~/.odps_config.ini \
  /etc/sysctl.d/90-trainops.conf /var/lib/kubelet/config.yaml /etc/ufw/*
findmnt --noheadings --output SOURCE "$0"
PATH=$PATH:/usr/sbin:/sbin ip route show proto 117
cat /proc/sys/net/ipv4/ip_forward /proc/swaps
"""
TRAINER_PROBE = """
systemctl show --property=ActiveState,UnitFileState docker firewalld
stat -c '%n %Y' /etc/trainops/* /etc/docker/daemon.json /etc/hccn.conf /etc/ascend_install.info \
  /usr/local/Ascend/* /usr/local/Ascend/*/version.info ~/.ssh/trainops/* ~/.ssh/authorized_keys
ls /dev/davinci*; command -v mpirun; id; uname -r
"""
SITE, NPU = "site.yml", "npu.yml"


def is_ready(cluster: Cluster, playbook: str = SITE) -> bool:
    saved = _digest_file(cluster, playbook)
    try:
        return saved.exists() and saved.read_text() == _digest(cluster, playbook)
    except TrainopsError:
        return False


def remember_ready(cluster: Cluster, playbook: str = SITE) -> None:
    write_private(_digest_file(cluster, playbook), _digest(cluster, playbook).encode())


def _digest_file(cluster: Cluster, playbook: str) -> Path:
    return paths.home() / cluster.environment.name / f"ready-{playbook.removesuffix('.yml')}"


def _digest(cluster: Cluster, playbook: str) -> str:
    storage = cluster.settings.trainops_storage_path
    hosts = cluster.hosts if playbook == SITE else cluster.trainers
    script = NODE_PROBE if playbook == SITE else TRAINER_PROBE
    links = [Ssh.to(cluster.environment, host) for host in hosts]
    with ThreadPoolExecutor(PARALLEL) as pool:
        outputs = pool.map(lambda ssh: ssh.attempt("sh", "-c", script, storage).stdout, links)
        objects = _objects(cluster) if playbook == SITE and cluster.exists else ""
        parts = [_variables(cluster), _code(), objects, *map(bytes.hex, outputs)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def _objects(cluster: Cluster) -> str:
    ours = [("secret", RUN_SECRET), ("secret", PULL_SECRET)]
    ours.append(("persistentvolumeclaim", cluster.settings.trainops_storage_claim))
    with Kubectl(cluster) as kubectl:
        found = [item["metadata"] for item in (kubectl.get(*each) for each in ours) if item]
    return " ".join(f"{item['uid']} {item['resourceVersion']}" for item in found)


def _variables(cluster: Cluster) -> list[object]:
    inventory = cluster.environment.inventory
    roles = (role for layer in paths.layers() for role in layer.glob("roles/*"))
    prefixes = ("ansible_host", *(f"{role.name}_" for role in roles))
    own = {
        host: inventory.resolve(
            host, [n for n in inventory.raw(host) if n.startswith(prefixes)]
        ).data
        for host in cluster.hosts
    }
    settings = cluster.settings.model_dump(exclude=set(ONLY_FOR_RUNS))
    return [inventory.groups, own, settings, secret_files(cluster.environment)]


def _code() -> list[str]:
    """A digest of each folder that decides what the playbooks do."""
    parts = ("playbooks", "roles", "plugins")
    folders = [Path(__file__).parent, *(layer / part for layer in paths.layers() for part in parts)]
    return [digest(folder, _files_in(folder)) for folder in folders]


def _files_in(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder) for path in files if "__pycache__" not in path.parts)
