"""Skip the playbooks when nothing that they depend on has changed since they last ran.

After a playbook has found or left everything in order, each host and the cluster get a proof. It
covers the inventory, the playbooks, roles and plugins, this package, and a few quick probes. It
needs no root. A host that was down keeps its old one, so it is brought up to date on its return.
Drift that the probes miss, such as a removed package, is found only by running the playbook.
"""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.pool import Pool
from trainops.errors import Finding, InputError
from trainops.images.code import digest
from trainops.provision import cluster_state
from trainops.provision.cluster_state import ClusterState
from trainops.provision.proof import Proof, wanted
from trainops.remote import liveness
from trainops.remote.ssh import Ssh

# Needs no root. Its output only has to be the same each time.
NODE_PROBE = """
systemctl show --property=ActiveState,UnitFileState containerd docker kubelet \
  trainops-pod-network trainops-pod-routes firewalld
stat -c '%n %Y' /etc/trainops/* /etc/containerd/config.toml /etc/docker/daemon.json \
  /etc/docker/certs.d/*/* /etc/cni/net.d/* /usr/bin/kubelet ~/.odps_config.ini \
  /etc/sysctl.d/90-trainops.conf /var/lib/kubelet/config.yaml /etc/ufw/*
findmnt --noheadings --output SOURCE "$0"
PATH=$PATH:/usr/sbin:/sbin ip route show proto 117
cat /proc/sys/net/ipv4/ip_forward; cut -d ' ' -f 1 /proc/swaps
"""
TRAINER_PROBE = """
systemctl show --property=ActiveState,UnitFileState docker firewalld
stat -c '%n %Y' /etc/trainops/* /etc/docker/daemon.json /etc/hccn.conf /etc/ascend_install.info \
  /usr/local/Ascend/* /usr/local/Ascend/*/version.info ~/.ssh/trainops/* ~/.ssh/authorized_keys
ls /dev/davinci*; command -v mpirun; id; uname -r
"""
GPU_PROBE = """
systemctl show --property=ActiveState,UnitFileState nvidia-persistenced nvidia-fabricmanager
stat -c '%n %Y' /usr/bin/nvidia-* /etc/containerd/config.toml; cat /sys/module/nvidia/version
"""
SITE, NPU, GPU = "site.yml", "npu.yml", "gpu.yml"
FOR_TRAINERS = {NPU, GPU}
"""Each of these prepares all the hosts that train over SSH, and then those with its cards."""
PROBES = {SITE: NODE_PROBE, NPU: TRAINER_PROBE, GPU: TRAINER_PROBE + GPU_PROBE}
THE_CLUSTER = "the cluster"
# A file that the playbook leaves, which hosts that were set up before there were proofs have too.
MARKS = {SITE: "/etc/trainops/member.json", **dict.fromkeys(FOR_TRAINERS, "~/.ssh/trainops/config")}
DIVIDER = "--trainops--"
MOST_PROOFS = 8
"""Environments may share a host. Its proofs all hold until a playbook changes something."""
SAVE = """
cd && mkdir -p "${0%/*}" && { tail -n "$1" "$0"; printf '%s\\n' "$2"; } >"$0.$$" && mv "$0.$$" "$0"
"""


@dataclass(frozen=True)
class Probed:
    state: str
    has_mark: bool
    proofs: list[Proof]


@dataclass
class Readiness:
    cluster: ClusterState
    due: list[str] = field(default_factory=list)
    differences: dict[str, str] = field(default_factory=dict)
    """Why, by host or THE_CLUSTER."""
    live: list[str] = field(default_factory=list)
    set_up: set[str] = field(default_factory=set)
    """The live hosts that one of the playbooks has been on."""
    unreachable: dict[str, Finding] = field(default_factory=dict)
    admin: str = ""
    """Who made the last bootstrap."""

    def note(self, playbook: str, place: str, now: Proof, saved: Sequence[Proof | None]) -> None:
        last = saved[-1] if saved else None
        self.admin = self.admin or (last.by if last else "")
        if all(map(now.difference, saved)):
            self.differences.setdefault(place, now.difference(last))
            self.due = list(dict.fromkeys([*self.due, playbook]))


def examine(cluster: Cluster, playbooks: Sequence[str]) -> Readiness:
    """Compare the hosts that answer, and the cluster, with their proofs. This changes nothing."""
    found = Readiness(
        cluster_state.read(cluster) if {*playbooks} - FOR_TRAINERS else ClusterState()
    )
    for playbook in playbooks:
        proof = wanted(cluster, _code(), only_logins=playbook in FOR_TRAINERS)
        if _covers_cluster(cluster, playbook):
            state = found.cluster
            found.note(playbook, THE_CLUSTER, proof.with_state(state.objects), [state.proof])
        probed, failures = _probe(cluster, playbook, {*found.unreachable, *found.cluster.given_up})
        found.unreachable |= failures
        found.live += [host for host in probed if host not in found.live]
        found.set_up |= {host for host, own in probed.items() if own.has_mark or own.proofs}
        for host, own in probed.items():
            found.note(playbook, host, proof.with_state(own.state), own.proofs)
    return found


def is_ready(cluster: Cluster, playbook: str = SITE) -> bool:
    found = examine(cluster, [playbook])
    return not (found.due or found.unreachable)


def remember_ready(
    cluster: Cluster, playbook: str = SITE, left_out: Collection[str] = (), has_changed: bool = True
) -> None:
    proof = wanted(cluster, _code(), only_logins=playbook in FOR_TRAINERS)
    kept, commands = str(0 if has_changed else MOST_PROOFS - 1), {}
    for host, own in _probe(cluster, playbook, left_out)[0].items():
        text = proof.with_state(own.state).model_dump_json()
        commands[host] = ["sh", "-c", SAVE, _file(cluster, playbook, host), kept, text]
    liveness.ask(cluster.environment, commands)
    if _covers_cluster(cluster, playbook):
        cluster_state.save(cluster, proof)


def for_trainers(cluster: Cluster) -> list[str]:
    """The playbooks that the hosts runner needs."""
    if has_gpu_work(cluster):
        return [NPU, GPU] if cluster.npu else [GPU]
    return [NPU] if cluster.trainers else []


def has_gpu_work(cluster: Cluster) -> bool:
    """Whether the inventory gives gpu.yml anything. If not, the hosts' own drivers are used."""
    return Pool(cluster.environment).has_gpu_supplies


def hosts_of(cluster: Cluster, playbook: str) -> list[str]:
    return cluster.trainers if playbook in FOR_TRAINERS else cluster.hosts


def _covers_cluster(cluster: Cluster, playbook: str) -> bool:
    return playbook not in FOR_TRAINERS and (cluster.exists or not cluster.hosts)


def _probe(
    cluster: Cluster, playbook: str, left_out: Collection[str]
) -> tuple[dict[str, Probed], dict[str, Finding]]:
    kind = playbook if playbook in FOR_TRAINERS else SITE
    probe, mark = PROBES[kind], MARKS[kind]
    script = f"\necho {DIVIDER}\n".join(["cd", probe, f"ls {mark}", 'cat "$1"'])
    storage = cluster.settings.trainops_storage_path
    commands = {
        host: ["sh", "-c", script, storage, _file(cluster, playbook, host)]
        for host in hosts_of(cluster, playbook)
        if host not in left_out
    }
    probed, failures = {}, {}
    for host, reply in liveness.ask(cluster.environment, commands).items():
        if reply.failure:
            failures[host] = reply.failure
            continue
        # A login script may print first, or refuse to run anything.
        *_, state, listed, saved = ["", "", *reply.output.split(f"{DIVIDER}\n")]
        proofs = list(filter(None, map(Proof.parse, saved.splitlines())))
        probed[host] = Probed(state, bool(listed), proofs)
    return probed, failures


def _file(cluster: Cluster, playbook: str, host: str) -> str:
    """From the login's home, since a playbook sets up that too. Hosts may share their homes."""
    name = quote(f"{host}-{playbook.removesuffix('.yml')}", safe="")
    with suppress(InputError):
        if Ssh.to(cluster.environment, host).destination is None:
            return f"{paths.home()}/ready/{name}"
    return f".local/state/trainops/ready/{name}"


def _code() -> str:
    """A digest of the folders that decide what the playbooks do."""
    parts = ("playbooks", "roles", "plugins")
    folders = [Path(__file__).parent, *(layer / part for layer in paths.layers() for part in parts)]
    digests = (digest(folder, files) for folder in folders if (files := _files_in(folder)))
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _files_in(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder) for path in files if "__pycache__" not in path.parts)
