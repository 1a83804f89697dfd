"""The offline bundle."""

from collections.abc import Sequence

from trainops.cli.task import findings_json, print_findings, print_json, task
from trainops.errors import InputError
from trainops.paths import shown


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
    print_findings(outcome.findings)
    if json:
        about = {"folder": folder, "files": sorted(files), "bytes": size, "made": outcome.made}
        print_json(findings_json(outcome.findings) | about)
    elif not outcome.findings:
        print(f"{shown(folder)} is complete: {len(files)} files, {size / 2**20:,.0f} MiB.")
    return InputError.exit_status if outcome.findings else 0
