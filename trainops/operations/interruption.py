"""Finds the runs that a playbook's work on some hosts would end, and whose they are."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from trainops.config.cluster import Cluster
from trainops.config.values import is_on
from trainops.errors import Finding, TrainopsError, listing, raise_on_errors
from trainops.operations.lookup import open_run
from trainops.remote.kubectl import Kubectl
from trainops.remote.ssh import Ssh
from trainops.runners.kubernetes.diagnosis import is_active, is_ready
from trainops.runners.kubernetes.manifests import RUN_LABEL
from trainops.runners.kubernetes.records import ClusterStore

CONSENT = "preflight_may_end_runs"
# A host's own processes also show the runs of other logins and environments, which no record does.
PROCESSES = """
for file in $(grep -ls trainops /proc/[0-9]*/cmdline); do
  echo "$(stat -c %U "$file") $(tr '\\0\\n' '  ' <"$file")"
done
"""
HOST_PART = re.compile(
    r"^(\S+) +\S+ -m trainops_supervisor\.host /dev/shm/trainops-(\S+)-\d+-(\d+)(?:\.json)? $", re.M
)


@dataclass(frozen=True, order=True)
class ActiveRun:
    id: str
    user: str
    host: str
    can_move: bool = False
    in_docker: bool = False

    def __str__(self) -> str:
        return f"{self.id} of {self.user}" if self.user else self.id


def over_ssh(cluster: Cluster, host: str) -> list[ActiveRun]:
    processes = Ssh.to(cluster.environment, host).run("sh", "-c", PROCESSES)
    runs = set()
    for login, run, launch in HOST_PART.findall(processes):
        user = login
        with suppress(TrainopsError), open_run(cluster.environment, run) as (_, record):
            user = record.user
        runs.add(
            ActiveRun(run, user, host, in_docker=f" --name=trainops-{run}-{launch} " in processes)
        )
    return sorted(runs)


def in_cluster(cluster: Cluster, hosts: Sequence[str] | None = None) -> list[ActiveRun]:
    """List the runs with a pod on one of these nodes, or else anywhere, waiting ones too."""
    with Kubectl(cluster) as kubectl:
        ready = {node["metadata"]["name"] for node in kubectl.items("nodes") if is_ready(node)}
        pods = kubectl.items("pods", "--all-namespaces", f"--selector={RUN_LABEL}")
        places = {
            (pod["metadata"]["labels"][RUN_LABEL], pod["spec"].get("nodeName", ""))
            for pod in filter(is_active, pods)
        }
        if hosts is not None:
            places = {(run, node) for run, node in places if node in map(str.lower, hosts)}
        store = ClusterStore(kubectl)
        records = store.load_all([run for run in dict(places) if store.has(run)])
    users = {record.id: record.user for record in records}
    return sorted(ActiveRun(run, users.get(run, ""), node, node in ready) for run, node in places)


def named(runs: Sequence[ActiveRun]) -> str:
    names = list(dict.fromkeys(map(str, runs)))
    return f"the run{'s' if names[1:] else ''} {listing(names)}"


def refuse_ending(
    cluster: Cluster, host: str, work: str, runs: Sequence[ActiveRun], consent: str = CONSENT
) -> list[Finding]:
    """Raise if there are runs, unless the host has the variable `consent` on. Return a warning."""
    if not runs:
        return []
    if is_on(cluster.environment.inventory.variable(host, consent) or False):
        remedy = "Their users can go on from a checkpoint with `invoke resume`."
        return [Finding(host, f"{work} ends {named(runs)}", remedy, "warning")]
    remedy = f"Wait for that, or `invoke stop` it. To go on regardless, set {consent}: true."
    return raise_on_errors([Finding(host, f"{work} would end {named(runs)}", remedy)])


def refuse_restart(cluster: Cluster, host: str, service: str) -> list[Finding]:
    """Pods outlive a restart of containerd. A run's `docker run` does not outlive Docker's."""
    if service not in ("docker", "containerd"):
        return []
    runs = [run for run in over_ssh(cluster, host) if run.in_docker]
    if runs and service == "containerd":
        show = ("systemctl", "show", "--value", "--property=RequiredBy,BoundBy,ConsistsOf", service)
        if "docker.service" not in Ssh.to(cluster.environment, host).run(*show).split():
            return []
    return refuse_ending(cluster, host, f"restarting {service}", runs)
