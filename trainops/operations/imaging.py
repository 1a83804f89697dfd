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
    return {"image": image, "built": builder.built, "pushed": builder.pushed}


def render(target: Target, out: Path, name: str | None, form: str) -> list[Path]:
    """Files that need nothing of ours to be applied, once the image has been pushed."""
    job, builder = target.job, builder_for(target)
    run_id = names.id_for_name(name) if name else names.fresh_id(job.name)
    workload = Workload(builder.cluster, run_id, 1, form)
    plan = target.plan(workload.layout(job.replicas))
    try:
        image = builder.registry.digest_of(builder.code.tag)
    except InputError:
        image = None
    image = f"{builder.registry.repository}@{image}" if image else builder.reference(builder.code)
    resources = {role: job.resources(role) for role in job.replicas}
    texts = {
        "dependencies.Dockerfile": builder.dependencies.dockerfile,
        "code.Dockerfile": builder.code.dockerfile,
        "manifests.yml": as_yaml(workload.objects(plan, job.name, image, resources)),
    }
    out.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        (out / file).write_text(text)
    return [out / file for file in texts]
