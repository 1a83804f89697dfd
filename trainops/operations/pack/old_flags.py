"""The flags of UCloud's `tf_deploy.py pack`, as a job. Nothing is written into the user's code."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from trainops.config.document import Document
from trainops.config.environment import open_environment
from trainops.config.job import FILE_NAMES, Job, load_job
from trainops.config.jobfile import JobFile
from trainops.config.schema import validate
from trainops.errors import Finding, InputError, raise_on_errors
from trainops.frameworks import framework_of
from trainops.images import code, lock, tensorflow_versions
from trainops.images.python_env import cached_lock
from trainops.images.recipe import LOCK_PLATFORMS
from trainops.images.wanted import wanted_by
from trainops.operations import trial
from trainops.operations.pack.packing import NAME, PackOptions
from trainops.operations.target import job_sets
from trainops.target import Target

PASSWORD_VARIABLE = "REGISTRY_PASSWORD"
REQUIREMENTS = "uaitrain-requirements.txt"


@dataclass(frozen=True)
class OldFlags:
    code_path: Path
    mainfile_path: str
    test_data_path: Path
    test_output_path: Path
    uhub_imagename: str
    uhub_imagetag: str = PackOptions.tag
    uhub_registry: str | None = None
    uhub_username: str | None = None
    ai_arch_v: str | None = None
    python_version: str | None = None
    train_params: str | None = None
    env: str = "local"
    set: Sequence[str] = ()

    @property
    def options(self) -> PackOptions:
        folders = (self.test_data_path.expanduser(), self.test_output_path.expanduser())
        return PackOptions(self.uhub_imagename, self.uhub_imagetag, *folders)


@contextmanager
def target_for(flags: OldFlags) -> Iterator[Target]:
    """Yield the flags' target. With --ai_arch_v, its job is a temporary copy of the code."""
    job = _job(flags)
    target = _with_registry(Target(open_environment(flags.env, flags.set), job), flags)
    if not flags.ai_arch_v:
        yield target
        return
    platform = LOCK_PLATFORMS[target.environment.settings.trainops_platform]
    with tempfile.TemporaryDirectory() as folder:
        yield replace(target, job=_on_tensorflow(job, flags, platform, Path(folder)))


def _job(flags: OldFlags) -> Job:
    folder = flags.code_path.expanduser().resolve()
    has_job = any((folder / name).is_file() for name in FILE_NAMES)
    raise_on_errors(_mistakes(flags, folder, has_job))
    job = load_job(folder, job_sets(flags.set)) if has_job else _bare_job(folder)
    places = job.document.places
    script = os.path.normpath(flags.mainfile_path)
    entry = [script] if framework_of(job).entry_is_file else ["python", script]
    job = trial.changed(job, entry=entry)
    places["entry",] = "--mainfile_path"
    if flags.train_params is not None:
        job = trial.changed(job, args=_words(flags.train_params))
        for keys in [keys for keys in places if keys[:1] == ("args",)]:
            del places[keys]
        places["args",] = "--train_params"
    if not job.uses_uai:
        remedy = "Add this line to it: from uaitrain.arch.tensorflow import uflag"
        raise InputError.at("--mainfile_path", "the code does not import uaitrain", remedy)
    return job


def _mistakes(flags: OldFlags, folder: Path, has_job: bool) -> Iterator[Finding]:
    if not folder.is_dir():
        yield Finding("--code_path", f"{folder} is not a folder", "Name the folder of the code.")
    elif not (folder / flags.mainfile_path).is_file() or Path(flags.mainfile_path).is_absolute():
        problem = f"{flags.mainfile_path} is not a file in {folder}"
        yield Finding("--mainfile_path", problem, "Give its path from --code_path.")
    if not (flags.ai_arch_v or has_job):
        remedy = "Give one, such as tensorflow-1.15.5, or put a job.yml beside the code."
        yield Finding("--ai_arch_v", "no framework is named", remedy)
    if flags.python_version and not flags.ai_arch_v:
        remedy = "Give both, or set `python` in job.yml."
        yield Finding("--python_version", "goes with --ai_arch_v", remedy)
    if job_sets(flags.set) and not has_job:
        remedy = "Put a job.yml beside the code. Without one, only trainops_ settings can be set."
        yield Finding("--set", "there is no job.yml to change", remedy)


def _bare_job(folder: Path) -> Job:
    document = Document("--code_path", {"framework": "tensorflow", "entry": "main.py"})
    return Job(folder.name, folder / FILE_NAMES[0], validate(JobFile, document), folder, document)


def _words(train_params: str) -> list[str]:
    try:
        return [word.replace("${", "$${") for word in shlex.split(train_params)]
    except ValueError as error:
        problem = f"cannot be split into words: {error}"
        raise InputError.at("--train_params", problem, "Quote it as for a shell.") from error


def _with_registry(target: Target, flags: OldFlags) -> Target:
    """Apply the flags' namespace and login. The registry's host stays the environment's."""
    settings = target.environment.settings
    changes = {}
    if flags.uhub_registry and settings.trainops_registry:
        if not NAME.fullmatch(flags.uhub_registry):
            remedy = "Give the namespace alone, in lower case. trainops_registry names the host."
            raise InputError.at("--uhub_registry", "is not a namespace", remedy)
        host = settings.trainops_registry.partition("/")[0]
        changes["trainops_registry"] = f"{host}/{flags.uhub_registry}"
    user = flags.uhub_username
    if user and not (
        user == settings.trainops_registry_username and settings.trainops_registry_password
    ):
        if not (password := os.environ.get(PASSWORD_VARIABLE)):
            remedy = (
                f"Export {PASSWORD_VARIABLE}, or leave the flag out to use the environment's login."
            )
            raise InputError.at("--uhub_username", f"there is no password for {user}", remedy)
        changes |= {"trainops_registry_username": user, "trainops_registry_password": password}
    return replace(target, environment=target.environment.changed(**changes))


def _on_tensorflow(job: Job, flags: OldFlags, platform: str, copy: Path) -> Job:
    python, requirements = tensorflow_versions.choose(flags.ai_arch_v or "", flags.python_version)
    code.copy_code(flags.options.without_test_files(job), copy)
    if job.spec.requirements:
        if not (wanted := wanted_by(job)).is_plain:
            problem = "--ai_arch_v can be combined only with a list of packages by name"
            raise InputError.at(
                job.where("requirements"), problem, "Name TensorFlow there instead."
            )
        others = wanted.requirements
        requirements += [
            line for line in others if not re.match(r"tensorflow(-[cg]pu)?\b(?![-_])", line)
        ]
    (copy / REQUIREMENTS).write_text("".join(f"{line}\n" for line in requirements))
    job.document.places["requirements",] = "--ai_arch_v"
    job = replace(job, file=copy / job.file.name)
    job = trial.changed(job, python=python, requirements=REQUIREMENTS)
    try:
        cached_lock(wanted_by(job), platform).write(copy / lock.FILE_NAME)
    except InputError as error:
        cause = error.findings[0].problem
        problem = f"{flags.ai_arch_v} is not available for Python {python} on {platform}: {cause}"
        remedy = "Name a release that PyPI has for that Python, or another --python_version."
        raise InputError.at("--ai_arch_v", problem, remedy) from error
    return job
