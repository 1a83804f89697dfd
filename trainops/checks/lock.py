"""Whether a job's requirements can be read, and its lock is for them."""

from collections.abc import Iterator

from trainops.config.job import Job
from trainops.errors import Finding, InputError, listing
from trainops.images import requirements
from trainops.images.lock import FILE_NAME, Lock, Wanted, needs_cuda, read_lock
from trainops.images.wanted import wanted_by
from trainops.paths import shown

BUILDS = {"": "any machine", "cpu": "the CPU", "cuda": "CUDA", "npu": "Ascend NPUs"}


def check_lock(job: Job) -> Iterator[Finding]:
    try:
        wanted, lock = wanted_by(job), read_lock(job.folder / FILE_NAME)
    except InputError as error:
        yield from error.findings
        return
    yield from requirements.read(job).findings
    remedy = f"Run `invoke lock --job {shown(job.home)}`, and commit {FILE_NAME}."
    if lock is None:
        if wanted.requirements or not wanted.is_plain:
            problem = "packages are not pinned, so another machine may get other versions"
            yield Finding(job.where("requirements"), problem, remedy, "warning")
    elif not lock.fits(wanted):
        yield _stale(job, lock, wanted, remedy)
    elif wanted.torch == "cpu" and any(needs_cuda(p.packages) for p in lock.platforms.values()):
        yield Finding(
            shown(job.folder / FILE_NAME),
            "pins gigabytes of CUDA libraries for a job with no GPU",
            "Allow versions of torch and its companions that conda-forge has, or add PyTorch's "
            "CPU index with --extra-index-url. Then lock again.",
            "warning",
        )


def _stale(job: Job, lock: Lock, wanted: Wanted, remedy: str) -> Finding:
    """An error, unless `--set` may be the cause: that is a trial, and goes without the lock."""
    where, old = shown(job.folder / FILE_NAME), lock.wanted
    causes = {"framework", "python", "requirements", "inputs"}
    problem = "was made for another Python version or other requirements"
    if wanted.torch and lock.fits(wanted.model_copy(update={"torch": old.torch})):
        causes.add("resources")
        problem = f"pins torch for {BUILDS[old.torch]}, and the job needs it for "
        problem += BUILDS[wanted.torch]
    elif lock.fits(wanted.model_copy(update={"files": old.files})):
        changed = sorted({name for name, _ in old.files.items() ^ wanted.files.items()})
        problem = f"was made before {listing(changed)} changed"
    if any(place == "--set" and keys[0] in causes for keys, place in job.document.places.items()):
        problem += ", so this run's packages are resolved without it"
        remedy = f"To pin them, write the setting in job.yml. {remedy}"
        return Finding(where, problem, remedy, "warning")
    return Finding(where, problem, remedy)
