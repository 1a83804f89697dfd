"""`invoke bundle`: work out what the environment needs, then make it or check it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from trainops.checks.lock import check_lock
from trainops.checks.versions import Comparison, Verdict
from trainops.config.bundle import Bundle, Need
from trainops.config.cluster import Cluster
from trainops.config.job import Job, load_job
from trainops.errors import Finding, InputError, StageError, TrainopsError
from trainops.images.bundle_source import BundleSource
from trainops.operations import versions
from trainops.operations.tensorboard import pins as tensorboard
from trainops.paths import locate, shown
from trainops.progress import Progress
from trainops.provision import facts, hub_inputs, job_needs, needs, toolkit
from trainops.runners import open_runner


@dataclass(frozen=True)
class BundleRequest:
    """The flags of `invoke bundle`. By default, the inventory's bundle for today's hosts."""

    out: str | None = None
    platforms: Sequence[str] = ()
    kernels: Sequence[str] = ()
    facts_file: str | None = None
    jobs: Sequence[str] = ()
    params: Sequence[str] = ()


@dataclass(frozen=True)
class BundleResult:
    bundle: Bundle
    made: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)


def build_bundle(
    cluster: Cluster, progress: Progress, request: BundleRequest | None = None
) -> BundleResult:
    """Make what is missing, damaged or outdated. One failure does not hold up the other files."""
    bundle, wanted, judge = _plan(cluster, progress, request or BundleRequest())
    if (optional := _optional(cluster, bundle, wanted)) and not job_needs.registry_answers(cluster):
        wanted = [need for need in wanted if need not in optional]
        problem = "does not answer, so its base images are left out of the bundle"
        remedy = "Make sure that the site's registry has them."
        progress.warn(Finding(cluster.registry_host, problem, remedy, "warning"))
    waiting = f"Waiting for another `invoke bundle` to finish with {shown(bundle.folder)}."
    with bundle.writing(on_wait=lambda: progress.note(waiting)):
        with progress.stage("bundle", shown(bundle.folder)) as stage:
            missing = [need for need in wanted if bundle.wants(need)]
            stage.detail = f"{len(missing)} of {len(wanted)} files to make"
            stage.skipped = not missing
        # Nothing here could make these again, and they would fail every later check.
        for path in sorted(bundle.damage.keys() - {need.path for need in wanted}):
            progress.note(f"Dropping {path} from the index: it is damaged, and not needed.")
            bundle.forget(path)
        errors = [error for need in missing if (error := _attempt(bundle, need, progress))]
        if errors:
            kind = InputError if all(isinstance(e, InputError) for e in errors) else StageError
            raise kind(*dict.fromkeys(finding for error in errors for finding in error.findings))
        bundle.save()
    verdict = judge()  # Only now is every job's lock known.
    progress.warn_once(replace(finding, severity="warning") for finding in verdict.findings)
    return BundleResult(bundle, [need.path for need in missing], comparisons=verdict.comparisons)


def check_bundle(cluster: Cluster, progress: Progress, request: BundleRequest) -> BundleResult:
    bundle, wanted, judge = _plan(cluster, progress, request)
    optional = _optional(cluster, bundle, wanted)
    wanted = [need for need in wanted if need not in optional]
    with progress.stage("check", shown(bundle.folder)) as stage:
        findings = bundle.verify() + bundle.lacks(wanted) + bundle.outdated(wanted)
        stage.failed = bool(findings)
    # A damaged bundle's locks cannot be read.
    verdict = Verdict() if bundle.damage else judge()
    progress.warn_once(finding for finding in verdict.findings if finding.severity == "warning")
    findings += [finding for finding in verdict.findings if finding.severity == "error"]
    return BundleResult(bundle, findings=findings, comparisons=verdict.comparisons)


def _optional(cluster: Cluster, bundle: Bundle, wanted: Sequence[Need]) -> list[Need]:
    """Return the files that the bundle lacks and can do without."""
    absent = (need for need in wanted if need.path not in bundle.index.files)
    return [need for need in absent if job_needs.is_at_the_site(need, cluster)]


def _attempt(bundle: Bundle, need: Need, progress: Progress) -> TrainopsError | None:
    try:
        with progress.stage("make", need.path):
            bundle.add(need)
    except TrainopsError as error:
        return error
    return None


def _plan(
    cluster: Cluster, progress: Progress, request: BundleRequest
) -> tuple[Bundle, list[Need], Callable[[], Verdict]]:
    """Return the bundle, what it must hold, and a function that compares the versions."""
    if request.out:  # Having a bundle changes what the hosts need.
        folder = Path(request.out).expanduser().absolute()
        cluster = Cluster(cluster.environment.changed(trainops_bundle=str(folder)))
    bundle = Bundle.of(cluster)
    if bundle is None:
        remedy = "Set trainops_bundle to a folder, or give --out DIR."
        raise InputError.at(f"environment {cluster.environment.name}", "has no bundle", remedy)
    if bundle.folder.exists() and not bundle.folder.is_dir():
        raise InputError.at(shown(bundle.folder), "is not a folder", "Choose another path.")
    jobs = [_open_job(name, request.params, progress) for name in request.jobs]
    known = _facts(cluster, progress, request)
    wanted = needs.of_environment(cluster, known)
    if jobs or BundleSource.of(cluster.environment):
        control = job_needs.control_platforms(known)
        wanted += toolkit.needs(control)
        wanted += [job_needs.locked(tensorboard.lock(), p, "tensorboard") for p in sorted(control)]
        carried = [job for job in jobs if not job.spec.dockerfile]
        in_images = open_runner(cluster.environment).uses_images
        wanted += job_needs.of_jobs(cluster, known, carried, in_images)
        wanted += hub_inputs.needs(jobs, cluster.environment)
    return bundle, needs.unique(wanted), partial(versions.of_bundle, cluster, known, jobs)


def _open_job(name: str, params: Sequence[str], progress: Progress) -> Job:
    job = load_job(locate(name, "jobs", "job", "--job"), (), params)
    # The rest of a job, such as its data, may be only at the site.
    progress.raise_or_warn(check_lock(job))
    if job.spec.dockerfile:
        problem = "what a Dockerfile of your own fetches is not put in the bundle"
        remedy = "Bring its image to the site's registry, and deploy with --image."
        progress.warn(Finding(job.where("dockerfile"), problem, remedy, "warning"))
    return job


def _facts(cluster: Cluster, progress: Progress, request: BundleRequest) -> facts.Facts:
    if request.platforms and request.facts_file:
        raise InputError.at("--facts", "cannot go with --platform", "Give one of them.")
    if request.kernels and not request.platforms:
        raise InputError.at("--kernel", "needs --platform", "Add that, or leave both out.")
    if request.platforms:
        return facts.stated(cluster, request.platforms, request.kernels)
    if request.facts_file:
        return facts.read(cluster, Path(request.facts_file).expanduser())
    with progress.stage("facts", "asking the hosts") as stage:
        found = facts.ask(cluster)
        stage.detail = f"saved for --facts in {shown(facts.saved_at(cluster))}"
    return found
