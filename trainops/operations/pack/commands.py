"""The commands that a packed image runs, and uaitrain_cmd.txt, which lists them."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from trainops.config.job import Job
from trainops.errors import Finding
from trainops.frameworks import framework_of, make_plan
from trainops.images.container import SHARED_MEMORY, LocalContainer
from trainops.images.recipe import PACKED_VARIABLES
from trainops.operations import trial
from trainops.plan import Layout, Plan
from trainops.target import Target
from trainops_supervisor.checkpoints.starting import with_checkpoint
from uaitrain.contract import DATA_DIR, OUTPUT_DIR, WORK_DIR

FILE_NAME = "uaitrain_cmd.txt"
DEPLOY, CPU, GPU = "CMD Used for deploying", "CMD for CPU local test", "CMD for GPU local test"


def one_replica(job: Job, gpus: int = 0) -> Job:
    """Reduce the job to one replica of its first role, as a packed image runs it."""
    return trial.scaled_down(job, list(job.replicas)[:1], gpus)


def plan_for(job: Job, gpus: int = 0) -> Plan:
    job = _in_image(one_replica(job, gpus))
    return make_plan(job, _layout(job))


def container_for(
    job: Job, image: str, command: list[str], mounts: Mapping[str, Path]
) -> LocalContainer:
    size = job.resources(next(iter(job.replicas)))
    return LocalContainer(
        image, command, mounts, shared_memory=size.shm or size.memory or SHARED_MEMORY
    )


def check(job: Job) -> Iterator[Finding]:
    plan = plan_for(job) if job.spec.framework != "easyrec" and not job.reads_tables else None
    if plan is None:
        where = job.where("inputs" if job.reads_tables else "framework")
        problem = "pack takes one command that reads files; EasyRec and tables need a runner"
        yield Finding(where, problem, "Use `invoke deploy --smoke` to try it, or `invoke push`.")
        return
    if not plan.outputs:
        problem = "names no outputs, so the test could not tell a model from none"
        yield Finding(job.where("outputs"), problem, "Name one, as in outputs: [model.bin].")
    if any(char in word for word in plan.replicas[0].command for char in "\r\n"):
        problem = f"an argument holds a line break, and {FILE_NAME} has one command a line"
        yield Finding(job.where("args"), problem, "Put that text in a file beside the code.")


def write(
    file: Path, target: Target, images: tuple[str, str], mounts: Mapping[str, Path], has_gpu: bool
) -> dict[str, str]:
    """Write the three commands to `file`, and return them. `images` is (CPU, GPU)."""
    job = _in_image(target.job)
    python = ["python"] if framework_of(job).entry_is_file else []
    words = {DEPLOY: [*python, *job.entry, *with_checkpoint(job.arguments(_layout(job)), "")]}
    for gpus, label in enumerate((CPU, GPU)):
        plan = plan_for(target.job, gpus)
        [replica] = plan.replicas
        env = {k: v for k, v in (plan.env | replica.env).items() if PACKED_VARIABLES.get(k) != v}
        container = container_for(job, images[gpus], replica.command, mounts)
        container = replace(container, env=env, gpus=gpus if has_gpu else 0)
        words[label] = container.as_words(target.environment.settings.trainops_docker_host)
    lines = {label: shlex.join(command) for label, command in words.items()}
    file.write_text("".join(f"{label}: {line}\n" for label, line in lines.items()), "utf-8")
    return lines


def _in_image(job: Job) -> Job:
    if not framework_of(job).entry_is_file:
        return job
    return trial.changed(job, entry=[str(PurePosixPath(WORK_DIR, job.entry[0])), *job.entry[1:]])


def _layout(job: Job) -> Layout:
    addresses = {next(iter(job.replicas)): ["127.0.0.1:2222"]}
    run_id = PACKED_VARIABLES["TRAINOPS_RUN_ID"]
    return Layout(run_id, "python", WORK_DIR, DATA_DIR, OUTPUT_DIR, addresses)
