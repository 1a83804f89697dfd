"""The stages of `pack`: check, data, cpu, test, gpu and push. Then it writes the commands."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from trainops import paths
from trainops.checks.files import check_job, check_pairing
from trainops.config.job import Job
from trainops.errors import Finding
from trainops.images import container, recipe
from trainops.images.builder import Builder
from trainops.images.bundle_source import BundleSource
from trainops.images.python_env import lock_for
from trainops.operations import trial
from trainops.operations.pack import commands, local_test
from trainops.progress import Progress, Stage
from trainops.runners import open_runner, staging
from trainops.runners.imaging import builder_for
from trainops.runs.names import slug
from trainops.target import Target
from trainops_parts.join import is_split
from uaitrain.contract import DATA_DIR, OUTPUT_DIR

NAME = re.compile(r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*")
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
CPU_ONLY = re.compile(r"tensorflow-cpu==.*|tensorflow==([01]|2\.0)\..*")


@dataclass(frozen=True)
class PackOptions:
    name: str | None = None
    tag: str = "uaitrain"
    data: Path | None = None
    """The test's data folder, in place of the job's inputs."""
    output: Path | None = None
    """The output folder of the written commands. Pack's own test gets an empty one."""
    out: Path = Path(commands.FILE_NAME)
    tested: Job | None = None
    """The job as pack's own test runs it, if that differs."""

    def without_test_files(self, job: Job) -> Job:
        """Keep the test's files out of the job's code, by counting them as inputs."""
        files = {"pack.data": self.data, "pack.output": self.output, "pack.out": self.out}
        inputs = {name: str(path.resolve()) for name, path in files.items() if path}
        return trial.changed(job, inputs=job.spec.inputs | inputs)


@dataclass(frozen=True)
class Packed:
    cpu_image: str
    gpu_image: str
    digest: str
    test: local_test.LocalTestResult
    commands: dict[str, str]
    file: Path


def pack(target: Target, progress: Progress, options: PackOptions) -> Packed:
    name = options.name or slug(target.job.name, 60)
    settings = target.environment.settings
    work = paths.home() / target.environment.name / "pack" / name
    with progress.stage("check", "files and the registry"):
        progress.raise_or_warn(_findings(target, name, options))
        jobs = (
            options.without_test_files(commands.one_replica(target.job, gpus)) for gpus in (0, 1)
        )
        cpu, gpu = (builder_for(replace(target, job=job)) for job in jobs)
        cpu.registry.check_login()
        progress.raise_or_warn(_cpu_only(target))
    work.mkdir(parents=True, exist_ok=True)
    cpu_image = f"{settings.trainops_registry}/{name}-cpu:{options.tag}"
    gpu_image = f"{settings.trainops_registry}/{name}:{options.tag}"
    with FileLock(work / "pack.lock"), cpu, gpu:
        with progress.stage("data") as stage:
            mounts = _data(target, options, work, stage, progress)
        with progress.stage("cpu") as stage:
            cpu_built = _build(cpu, stage)
        with progress.stage("test", "training in the CPU image") as stage:
            tested = options.tested or target.job
            test = local_test.run(cpu.engine, cpu_built, tested, mounts, work, progress)
            stage.detail = ", ".join(test.models)
        with progress.stage("gpu") as stage:
            gpu_built = _build(gpu, stage)
            has_gpu = container.has_gpu(gpu.engine, gpu_built)
        with progress.stage("push", gpu_image):
            # The names move only now, so they never stand for an image that failed.
            cpu.engine.name(cpu_built, cpu_image)
            gpu.engine.name(gpu_built, gpu_image)
            digest = gpu.engine.push(gpu_image)
    if not has_gpu:
        problem = "this Docker engine has no GPU to give, so the GPU command asks for none"
        remedy = "On a machine that has one, add --gpus=1 after `run`."
        progress.warn(Finding(paths.shown(options.out), problem, remedy, "warning"))
    mounts[OUTPUT_DIR] = (options.output or work / "output").resolve()
    mounts[OUTPUT_DIR].mkdir(parents=True, exist_ok=True)
    lines = commands.write(options.out, target, (cpu_image, gpu_image), mounts, has_gpu)
    return Packed(cpu_image, gpu_image, digest, test, lines, options.out.absolute())


def _findings(target: Target, name: str, options: PackOptions) -> Iterator[Finding]:
    job, environment = target.job, target.environment
    yield from check_job(job)
    if options.tested:
        yield from check_job(options.tested)
    yield from commands.check(job)
    if (job.model_inputs or job.hub_inputs) and not options.data:
        remedy = "Fetch the model, and give its folder with --set inputs.NAME=PATH."
        scheme = "model" if job.model_inputs else "hf"
        yield Finding(job.where("inputs"), f"pack's test cannot read {scheme}:// inputs", remedy)
    if job.store_inputs and not options.data:
        yield from check_pairing(job, environment)
        yield from open_runner(environment).check_inventory()
    if environment.settings.trainops_builder:
        problem = "pack tests on this machine's data, which a builder cannot see"
        remedy = "Use this machine's Docker: --set trainops_builder="
        yield Finding(environment.where("trainops_builder"), problem, remedy)
    if not NAME.fullmatch(name):
        remedy = "Use a-z and 0-9, with . _ or - between them."
        yield Finding("the image's name", f'"{name}" is not one that Docker takes', remedy)
    if not TAG.fullmatch(options.tag):
        remedy = "Use up to 128 letters, digits and . _ -, with no . or - first."
        yield Finding("the image's tag", f'"{options.tag}" is not one that Docker takes', remedy)
    yield from _check_paths(options)


def _check_paths(options: PackOptions) -> Iterator[Finding]:
    if options.data and not options.data.is_dir():
        yield Finding(str(options.data), "is not a folder", "Name the folder of the test's data.")
    if options.output and options.output.exists() and not options.output.is_dir():
        yield Finding(str(options.output), "is not a folder", "Name a folder for the output.")
    if options.out.is_dir() or not os.access(options.out.parent, os.W_OK):
        yield Finding(str(options.out), "cannot be written", "Name a file in a folder of yours.")


def _cpu_only(target: Target) -> Iterator[Finding]:
    job = target.job
    if job.spec.dockerfile:
        return
    platform = recipe.LOCK_PLATFORMS[target.environment.settings.trainops_platform]
    lock = lock_for(job, platform, BundleSource.of(target.environment))
    for package in lock.platforms[platform].packages:
        if CPU_ONLY.fullmatch(package.requirement):
            problem = f"both images get {package.requirement}, which may not use a GPU"
            remedy = "For GPUs, require plain tensorflow, 2.1 or later, on a base with its CUDA."
            yield Finding(job.where("requirements"), problem, remedy, "warning")


def _data(
    target: Target, options: PackOptions, work: Path, stage: Stage, progress: Progress
) -> dict[str, Path]:
    """Stage the data, and return the mounts that show it as a run would find it."""
    local = target.job.local_inputs
    whole = (path for name, path in local.items() if target.job.staged_as(name) == ".")
    if folder := options.data or next((path for path in whole if not is_split(str(path))), None):
        stage.skip(paths.shown(folder))
        return {DATA_DIR: folder.resolve()}
    (work / "data").mkdir(exist_ok=True)
    staging.stage_data(target, None, staging.Destination.here(work), stage, progress)
    # Local inputs are staged as links, which must lead somewhere in the container too.
    return {DATA_DIR: work / "data", **{str(path): path for path in local.values()}}


def _build(builder: Builder, stage: Stage) -> str:
    builder.tell = stage.tell
    stage.detail = image = builder.build_packed()
    stage.skipped = not builder.built
    return image
