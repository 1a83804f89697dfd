"""What a deploy does about the hosts: which playbooks it runs, without which hosts, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainops.config.cluster import Cluster
from trainops.config.pool import Pool
from trainops.errors import Finding, InputError, listing
from trainops.provision import access, cluster_state, readiness
from trainops.provision.cluster_state import Sick
from trainops.provision.facts import with_packages
from trainops.provision.proof import FEWER_SECRETS, UNKNOWN
from trainops.provision.readiness import SITE, Readiness
from trainops.remote import liveness
from trainops.remote.ssh import UNREACHABLE, Ssh
from trainops.runners import open_runner
from trainops.runners.ssh.connection import without_records

MOST_NAMED = 10


@dataclass(frozen=True)
class HostPlan:
    due: list[str]
    left_out: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    is_behind: bool = False
    """Whether something is due that this user cannot do."""
    sick: dict[str, Sick] = field(default_factory=dict)
    """Workers that answer and are not Ready. The playbooks may repair them, or fail on them."""


def plan_hosts(cluster: Cluster, playbooks: Sequence[str]) -> HostPlan:
    _require_records(cluster)
    found = readiness.examine(cluster, playbooks)
    uses_cluster = cluster.exists and {*playbooks} - readiness.FOR_TRAINERS
    # Over SSH, even hosts that were never set up for this login may be able to run the job.
    if not (found.cluster.takes_jobs if uses_cluster else found.set_up or not found.unreachable):
        _require_kubeconfig(cluster, found)
        # A first bootstrap leaves out no host, and says itself what it lacks.
        return HostPlan(list(playbooks) if found.unreachable else found.due)
    state, has_login = found.cluster, bool(found.live) or cluster.is_existing
    warnings = state.not_ready | _of_missing(found.unreachable, has_login)
    if not found.due:
        return HostPlan([], warnings=list(warnings.values()))
    if obstacle := _obstacle(cluster, found):
        behind = _of_differences(cluster, found, obstacle)
        return HostPlan([], warnings=[*warnings.values(), *behind], is_behind=bool(behind))
    left_out = [*found.unreachable, *state.given_up]
    sick = {h: own for h, own in state.sick.items() if h in found.live and h in cluster.workers}
    return HostPlan(
        found.due, left_out, [warnings[h] for h in left_out if h in warnings], sick=sick
    )


def missing_hosts(cluster: Cluster, playbooks: Sequence[str]) -> list[Finding]:
    """Warn of dead hosts, for a command that has no hosts stage."""
    hosts = dict.fromkeys(
        h for playbook in playbooks for h in readiness.hosts_of(cluster, playbook)
    )
    unreachable = liveness.unreachable(cluster.environment, hosts)
    has_nodes = SITE in playbooks and cluster.control_plane
    not_ready = cluster_state.read(cluster).not_ready if has_nodes else {}
    return list((not_ready | _of_missing(unreachable, len(unreachable) < len(hosts))).values())


def _of_missing(unreachable: dict[str, Finding], has_login: bool) -> dict[str, Finding]:
    """With no login, a silent host counts as dead only if others answer with a refusal."""
    down = {host: each for host, each in unreachable.items() if each.remedy == UNREACHABLE}
    missing = unreachable if has_login else down if len(down) < len(unreachable) else {}
    return {host: liveness.left_out(each) for host, each in missing.items()}


def _require_records(cluster: Cluster) -> None:
    """Nothing can do without the first training host, so it gets all of ssh's patience."""
    if len(cluster.trainers) > 1 and open_runner(cluster.environment).uses_trainers:
        ssh = Ssh.to(cluster.environment, Pool(cluster.environment).hosts[0])
        try:
            ssh.attempt("true")
        except InputError as error:
            raise InputError(without_records(error.findings[0])) from error


def _require_kubeconfig(cluster: Cluster, found: Readiness) -> None:
    """If the cluster cannot be asked and no playbook can be run, that is the error to show."""
    error, kubeconfig = found.cluster.error, cluster.kubeconfig
    was_made = found.set_up or (kubeconfig and kubeconfig.exists())
    if error and cluster.control_plane and was_made and _obstacle(cluster, found):
        missing = _of_missing(found.unreachable, bool(found.live))
        raise InputError(*(found.unreachable[host] for host in missing), *error.findings)


def _obstacle(cluster: Cluster, found: Readiness) -> str:
    """Say why this user cannot run the playbooks now. Empty if nothing is in the way."""
    if not found.cluster.is_admin:
        return "your kubeconfig is for one namespace"
    if found.unreachable and not found.live and not cluster.is_existing:
        return "you cannot log in to the hosts"
    # With no member in reach, the playbook would make a second cluster.
    is_cut_off = found.unreachable.keys() & cluster.control_plane
    if SITE in found.due and is_cut_off and found.set_up.isdisjoint(cluster.control_plane):
        return "no control-plane node can be reached"
    rooted = [host for host in found.live if host in with_packages(cluster)]
    if denied := access.without_sudo(cluster, rooted):
        return f"you have no sudo on {_some(denied)}"
    return ""


def _of_differences(cluster: Cluster, found: Readiness, obstacle: str) -> list[Finding]:
    harmless = {FEWER_SECRETS}
    if found.cluster.proof:  # It stands in for the hosts' proofs, which are of another login.
        harmless.add(UNKNOWN)
    places: dict[str, list[str]] = {}
    for place, why in found.differences.items():
        if why not in harmless:
            places.setdefault(why, []).append(place)
    command = f"invoke bootstrap --env {cluster.environment.name}"
    command += " --npu" if readiness.NPU in found.due else ""
    command += " --gpu" if readiness.GPU in found.due else ""
    who = f", such as {found.admin}," if found.admin else ""
    remedy = (
        f"The job runs on the hosts as they are. Somebody with sudo there{who} can run "
        f"`{command}`, whose --dry-run shows each change."
    )
    return [
        Finding(_some(own), f"not brought up to date, as {obstacle}: {why}", remedy, "warning")
        for why, own in places.items()
    ]


def _some(names: Sequence[str]) -> str:
    more = [f"{len(names) - MOST_NAMED} more"] if names[MOST_NAMED:] else []
    return listing([*names[:MOST_NAMED], *more])
