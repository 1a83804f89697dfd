"""Bootstrap and reset."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.cluster_checks import check_cluster
from trainops.config.environment import load_environment
from trainops.errors import Finding, InputError, StageError, TrainopsError, raise_on_errors
from trainops.operations import interruption
from trainops.operations.host_plan import plan_hosts
from trainops.paths import locate, shown
from trainops.progress import Progress, Stage
from trainops.provision import cluster_state
from trainops.provision.playbook import Change, describe, run_playbook
from trainops.provision.readiness import FOR_TRAINERS, GPU, NPU, SITE, for_trainers, remember_ready
from trainops.remote.kubeconfig import as_admin
from trainops.runners import open_runner


def open_cluster(env: str, sets: Sequence[str] = ()) -> Cluster:
    """Load and check an environment. With no job, `sets` are settings and role variables."""
    cluster = Cluster(load_environment(locate(env, "inventory", "environment", "--env"), sets))
    findings = check_cluster(cluster) + open_runner(cluster.environment).check_inventory()
    for warning in raise_on_errors(findings):
        print(warning, file=sys.stderr)
    return cluster


def bootstrap(
    cluster: Cluster, options: Sequence[str], npu: bool = False, gpu: bool = False
) -> list[Change]:
    if npu:
        refuse_no_trainers(cluster)
    if gpu and not cluster.gpu:
        problem = "has no hosts in the group gpu, or names no gpu_packages for them"
        remedy = "List them, as docs/operate/nvidia-setup.md shows, or leave out --gpu."
        raise InputError.at(f"environment {cluster.environment.name}", problem, remedy)
    usual = for_trainers(cluster) if open_runner(cluster.environment).uses_trainers else []
    asked = {SITE: True, NPU: npu, GPU: gpu}
    playbooks = [name for name in asked if asked[name] or name in usual]
    changes = _play(cluster, playbooks, options, sys.stderr)
    if not options:  # A dry run, --limit or --tags leaves work undone.
        for playbook in playbooks:
            remember_ready(as_admin(cluster), playbook, has_changed=bool(changes))
    return changes


def pending_changes(cluster: Cluster, playbooks: Sequence[str], progress: Progress) -> list[Change]:
    plan = plan_hosts(cluster, playbooks)
    progress.warn_once(plan.warnings)
    return _play(cluster, plan.due, [*_without(plan.left_out), "--check", "--diff"], sys.stderr)


def ensure_ready(
    cluster: Cluster, playbooks: Sequence[str], progress: Progress, stage: Stage, yes: bool
) -> None:
    """Run the playbooks that are due, after asking if the environment wants that."""
    plan = plan_hosts(cluster, playbooks)
    progress.warn_once(plan.warnings)
    if not plan.due:
        is_current = playbooks and not plan.is_behind
        stage.skip("as the inventory says" if is_current else "used as they are")
        return
    log = paths.home() / cluster.environment.name / "bootstrap.log"
    progress.note(f"Ansible's output goes to {shown(log)}")
    warn = cache(progress.warn)  # The check and the real run give the same warnings.
    left_out = list(plan.left_out)
    unrepaired: dict[str, cluster_state.Sick] = {}

    def play(*options: str) -> list[Change]:
        try:
            return _play(cluster, plan.due, [*_without(left_out), *options], output, warn)
        except TrainopsError:
            if unrepaired or not plan.sick:
                raise
        unrepaired.update(plan.sick)
        left_out.extend(plan.sick)
        return play(*options)

    with _logging_to(log) as output:
        changes = None
        if cluster.settings.trainops_ask and not yes and (changes := play("--check", "--diff")):
            progress.confirm(describe(changes, shown(log)))
        if changes != []:
            stage.tell("bootstrapping")
            changes = play()
    if unrepaired:
        cluster_state.give_up(cluster, unrepaired)
        remedy = f"Jobs run without it. See {shown(log)}, fix it, and run `invoke bootstrap`."
        problem = "is NotReady, and the playbooks failed until it was left out"
        progress.warn_once(Finding(host, problem, remedy, "warning") for host in unrepaired)
    for playbook in playbooks:
        remember_ready(cluster, playbook, left_out, bool(changes))
    stage.detail, stage.skipped = f"{len(changes or [])} changes", not changes


def _without(hosts: Sequence[str]) -> list[str]:
    """Ansible's options to leave hosts out, even where a task reaches beyond --limit."""
    limit = ",".join(["all", "localhost", *(f"!{host}" for host in hosts)])
    down = json.dumps({"preflight_down": hosts})
    return [f"--limit={limit}", f"--extra-vars={down}"] if hosts else []


@contextmanager
def _logging_to(log: Path) -> Iterator[TextIO]:
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        with log.open("w") as output:
            yield output
    except StageError as error:
        if shutil.disk_usage(log.parent).free:
            raise
        # Ansible could not even say so.
        raise StageError.at(shown(log), "its disk is full", "Make room, and run again.") from error


def _play(
    cluster: Cluster,
    playbooks: Sequence[str],
    options: Sequence[str],
    output: TextIO,
    warn: Callable[[Finding], None] | None = None,
) -> list[Change]:
    # So that the first reports the conflicts of both.
    if SITE in playbooks and not FOR_TRAINERS.isdisjoint(playbooks):
        options = ['--extra-vars={"preflight_parts": ["cluster", "trainers"]}', *options]
    runs = (run_playbook(cluster.environment, name, options, output, warn) for name in playbooks)
    return [change for changes in runs for change in changes]


def refuse_no_trainers(cluster: Cluster) -> None:
    if not cluster.trainers:
        problem = "has no hosts in the groups npu and trainers"
        remedy = "List them, as docs/operate/ascend-setup.md shows, or leave out --npu."
        raise InputError.at(f"environment {cluster.environment.name}", problem, remedy)


def refuse_foreign_reset(cluster: Cluster) -> None:
    if not cluster.control_plane:
        problem = "is an existing cluster" if cluster.is_existing else "has no cluster"
        remedy = "reset takes down only a cluster that `invoke bootstrap` made."
        raise InputError.at(f"environment {cluster.environment.name}", problem, remedy)


def reset_question(cluster: Cluster, limit: str | None) -> str:
    """Say what a reset ends. The cluster may be too broken to name its runs."""
    question = f"This ends Kubernetes and every run on {limit or ', '.join(cluster.nodes)}."
    with suppress(TrainopsError):
        if runs := interruption.in_cluster(as_admin(cluster)):
            places = (f"{run} on {run.host}" if run.host else f"{run}, waiting" for run in runs)
            question += f" Going now: {'; '.join(places)}."
    return f"{question} {cluster.settings.trainops_storage_path} is kept."


def reset(cluster: Cluster, options: Sequence[str]) -> list[Change]:
    confirmed = "--extra-vars=kubernetes_reset_confirmed=true"
    changes = run_playbook(cluster.environment, "reset.yml", [confirmed, *options], sys.stderr)
    if (kubeconfig := as_admin(cluster).kubeconfig) and not options:
        kubeconfig.unlink(missing_ok=True)
    return changes
