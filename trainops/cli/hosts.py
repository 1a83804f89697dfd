"""Tasks on an environment's hosts and cluster, and the offline bundle that they install from."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from trainops.cli.task import (
    findings_json,
    print_findings,
    print_json,
    print_result,
    task,
)
from trainops.errors import InputError
from trainops.paths import shown

if TYPE_CHECKING:
    from trainops.provision.playbook import Change

LIMIT = "Only these hosts or groups, as in Ansible."


@task(
    changes=True,
    limit=LIMIT,
    tags="Only these roles, such as docker,registry_login.",
    npu="Also prepare the groups npu and trainers, as is always done for the hosts runner.",
    gpu="Also prepare the group gpu, as is done for the hosts runner if gpu_packages is set.",
)
def bootstrap(
    env: str = "local",
    limit: str | None = None,
    tags: str | None = None,
    npu: bool = False,
    set: Sequence[str] = (),
    dry_run: bool = False,
    json: bool = False,
    gpu: bool = False,
) -> None:
    """Make an environment's hosts a training cluster. A second run changes nothing.

    Example: invoke bootstrap --env lab
    """
    from trainops.operations import provisioning

    cluster = provisioning.open_cluster(env, set)
    changes = provisioning.bootstrap(cluster, _options(limit, tags, dry_run), npu, gpu)
    _report(changes, dry_run, json)


@task(changes=True, limit=LIMIT, yes="Do not ask.")
def reset(
    env: str = "local",
    limit: str | None = None,
    yes: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Take down the cluster that bootstrap made. Shared storage is kept.

    Example: invoke reset --env lab
    """
    from trainops.cli.terminal import confirm
    from trainops.operations import provisioning

    cluster = provisioning.open_cluster(env)
    provisioning.refuse_foreign_reset(cluster)
    if not (yes or dry_run):
        confirm(provisioning.reset_question(cluster, limit))
    _report(provisioning.reset(cluster, _options(limit, None, dry_run)), dry_run, json)


@task(changes=True, yes="Do not ask.")
def upgrade(
    env: str = "local",
    set: Sequence[str] = (),
    yes: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Take the cluster up to trainops_kubernetes_version, one node at a time. Safe to repeat.

    Example: invoke upgrade --env prod
    """
    from trainops.cli.terminal import Terminal
    from trainops.config.cluster_checks import check_cluster
    from trainops.operations.provisioning import open_cluster
    from trainops.operations.upgrade import upgrade

    cluster, terminal = open_cluster(env, set), Terminal()
    terminal.warnings += check_cluster(cluster)  # For the JSON. They have been printed.
    plan, changes = upgrade(cluster, terminal, yes, dry_run)
    about: dict[str, object] = {"from": plan.old, "to": plan.new, "backup": plan.backup}
    about |= {"control_plane": plan.control_plane, "nodes": plan.nodes}
    document = _changes_json(changes, dry_run) | about | {"warnings": terminal.warning_texts()}
    print_result(json, document, plan.describe() if dry_run and changes else plan.outcome())


@task(
    only="Only the checks whose names match, as in pytest -k.",
    npu="Only the groups npu and trainers, whether or not there is a cluster.",
)
def verify(
    env: str = "local",
    only: str | None = None,
    npu: bool = False,
    set: Sequence[str] = (),
    json: bool = False,
) -> None:
    """Prove that the hosts and the cluster work. Harmless on production.

    Example: invoke verify --env lab
    """
    from trainops.operations.provisioning import open_cluster
    from trainops.operations.verify import verify

    passed = verify(open_cluster(env, set), only, npu)
    document = findings_json([]) | {"passed": passed}
    print_result(json, document, f"All {len(passed)} checks of {env} passed.")


@task(
    changes=True,
    job="Also carry this job's Python and packages, and trainops itself. May be repeated.",
    out="The bundle's folder. Default: the environment's trainops_bundle.",
    platform="Such as debian-12-amd64. No host is contacted. May be repeated.",
    kernel="With --platform: what `uname -r` prints on the hosts. May be repeated.",
    facts="The file that an earlier `bundle` saved where the hosts were in reach.",
    check="Make nothing. List all that is missing, damaged or outdated.",
)
def bundle(
    env: str = "local",
    job: Sequence[str] = (),
    param: Sequence[str] = (),
    out: str | None = None,
    platform: Sequence[str] = (),
    kernel: Sequence[str] = (),
    facts: str | None = None,
    check: bool = False,
    set: Sequence[str] = (),
    json: bool = False,
) -> int:
    """Gather all that hosts and jobs need in one folder, to carry to a site with no internet.

    Example: invoke bundle --env prod --job easyrec --platform debian-12-amd64
    """
    from trainops.cli.terminal import Terminal
    from trainops.operations.bundling import BundleRequest, build_bundle, check_bundle
    from trainops.operations.provisioning import open_cluster

    cluster = open_cluster(env, set)
    request = BundleRequest(out, platform, kernel, facts, job, param)
    with Terminal() as terminal:
        outcome = (check_bundle if check else build_bundle)(cluster, terminal, request)
    folder, files = outcome.bundle.folder.resolve(), outcome.bundle.index.files
    size = sum(entry.size for entry in files.values())
    print_findings([*outcome.comparisons, *outcome.findings])
    if json:
        about = {"folder": folder, "files": sorted(files), "bytes": size, "made": outcome.made}
        about["versions"] = [each.as_json() for each in outcome.comparisons]
        about["warnings"] = terminal.warning_texts()
        print_json(findings_json(outcome.findings) | about)
    elif not outcome.findings:
        print(f"{shown(folder)} is complete: {len(files)} files, {size / 2**20:,.0f} MiB.")
    return InputError.exit_status if outcome.findings else 0


def _options(limit: str | None, tags: str | None, dry_run: bool) -> list[str]:
    named = [f"--{flag}={value}" for flag, value in (("limit", limit), ("tags", tags)) if value]
    return [*named, *(["--check", "--diff"] if dry_run else [])]


def _changes_json(changes: "list[Change]", dry_run: bool) -> dict[str, object]:
    items = [{key: value for key, value in asdict(each).items() if value} for each in changes]
    return {"ok": True, "dry_run": dry_run, "changes": items}


def _report(changes: "list[Change]", dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json(_changes_json(changes, dry_run))
    elif changes:
        hosts = ", ".join(sorted({change.host for change in changes}))
        print(f"{len(changes)} changes {'would be' if dry_run else 'were'} made on {hosts}.")
    else:
        print("Nothing to change.")
