"""`build`, `push` and `render`."""

from pathlib import Path

from trainops.checks.files import check_job
from trainops.errors import InputError, raise_on_errors
from trainops.progress import Progress
from trainops.runners.imaging import builder_for
from trainops.runners.kubernetes.manifests import Workload, as_yaml
from trainops.runs import names
from trainops.target import Target


def make(target: Target, progress: Progress, is_pushed: bool) -> dict[str, object]:
    raise_on_errors(check_job(target.job))
    with progress.stage("image") as stage, builder_for(target, stage) as builder:
        stage.detail = image = builder.publish() if is_pushed else builder.build()
        stage.skipped = not (builder.built or builder.pushed)
    made: dict[str, object] = {"image": image, "built": builder.built, "pushed": builder.pushed}
    if builder.is_in_layout:
        progress.note(f"It is in the OCI layout {builder.layout.name}, as {builder.code.tag}.")
        made["layout"] = builder.layout.folder
    return made


def render(target: Target, out: Path, name: str | None, form: str) -> list[Path]:
    """Write the Dockerfiles and manifests. kubectl can apply them once the image is pushed."""
    job, builder = target.job, builder_for(target)
    run_id = names.id_for_name(name) if name else names.fresh_id(job.name)
    workload = Workload(builder.cluster, run_id, 1, form)
    plan = target.with_run_settings(target.plan(workload.layout(job.replicas)), run_id)
    try:
        image = builder.registry.digest_of(builder.code.tag)
    except InputError:
        image = None
    image = f"{builder.registry.name}@{image}" if image else builder.reference(builder.code)
    texts = {
        "dependencies.Dockerfile": builder.dependencies.dockerfile,
        "code.Dockerfile": builder.code.dockerfile,
        "manifests.yml": as_yaml(workload.objects(plan, job, image)),
    }
    out.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        (out / file).write_text(text)
    return [out / file for file in texts]
