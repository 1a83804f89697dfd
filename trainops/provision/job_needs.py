"""What a bundle must hold so that jobs are built and run with no internet."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from trainops.config.bundle import Need, service_program_path
from trainops.config.cluster import Cluster, Image
from trainops.config.job import Job
from trainops.config.pool import Pool
from trainops.errors import InputError
from trainops.images import bundle_source, download, python_env, recipe
from trainops.images.lock import PLATFORMS, Lock, Wanted
from trainops.images.references import Reference
from trainops.images.registry import Registry
from trainops.images.wanted import wanted_by
from trainops.provision import image_archives, programs
from trainops.provision.facts import Facts


def control_platforms(facts: Facts) -> set[str]:
    """Return the platforms that the control machine at the site may have."""
    hosts = {platform.architecture for layout in facts.layouts for platform in layout.values()}
    return {programs.CONDA_PLATFORMS[each] for each in facts.control or hosts or {"amd64"}}


def of_jobs(cluster: Cluster, facts: Facts, jobs: Sequence[Job], in_images: bool) -> list[Need]:
    control = control_platforms(facts)
    training = _training_platforms(cluster, facts, in_images) or control
    needs = [need for job in jobs for need in _pythons(job, training, control)]
    if in_images:
        needs += [need for job in jobs for need in _base_image(job, cluster)]
    if not jobs:
        return needs
    for service in cluster.settings.trainops_services.values():
        for name, package in bundled_programs(service.command).items():
            make = partial(programs.copy_from_conda_forge, package, name)
            needs += [Need(service_program_path(name, p), {}, partial(make, p)) for p in control]
    return needs


def bundled_programs(command: Sequence[str]) -> dict[str, str]:
    """The programs that a service needs, each with its conda-forge package.

    A service that runs as `python -m MODULE` lists them in that module's BUNDLED_PROGRAMS. The
    module is read, not run.
    """
    try:
        spec = find_spec(command[command.index("-m") + 1])
        statements = ast.parse(Path(str(spec and spec.origin)).read_bytes()).body
    except (ValueError, IndexError, ImportError, OSError, SyntaxError):
        return {}  # It is not a module of this Python.
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id="BUNDLED_PROGRAMS")], value=value):
                return dict(ast.literal_eval(value))
    return {}


def locked(lock: Lock, platform: str, name: str) -> Need:
    pins = lock.platforms[platform]
    return Need(
        f"{bundle_source.PYTHONS}{platform}/{lock.wanted.python}-{pins.digest()[:16]}.tar",
        bundle_source.about(pins),
        lambda target: download.write_archive(lock, platform, target) | {"made_for": name},
    )


def _training_platforms(cluster: Cluster, facts: Facts, in_images: bool) -> set[str]:
    """Return the platforms that jobs run on, or none if they run on the control machine."""
    stated = {recipe.LOCK_PLATFORMS[cluster.settings.trainops_platform]}
    pool = Pool(cluster.environment)
    if in_images:
        return stated
    if pool.is_this_machine:
        return set()
    known = (layout[host] for layout in facts.layouts for host in pool.hosts if host in layout)
    return {programs.CONDA_PLATFORMS[platform.architecture] for platform in known} or stated


def _pythons(job: Job, training: set[str], control: set[str]) -> Iterator[Need]:
    wanted = wanted_by(job)
    for platform in sorted((training | control) & PLATFORMS.keys()):
        if own := python_env.own_lock(job, platform):
            yield locked(own, platform, job.name)
        elif platform in training:
            yield _unlocked(wanted, platform, job.name)
    # The control machine installs the others' packages with a Python of the same version.
    for platform in sorted(control):
        locks = (python_env.own_lock(job, other) for other in training - {platform})
        if any(lock is None or platform not in lock.platforms for lock in locks):
            yield _unlocked(Wanted(python=wanted.python, requirements=[]), platform, job.name)


def _unlocked(wanted: Wanted, platform: str, name: str) -> Need:
    def make(target: Path) -> dict[str, str]:
        if wanted.requirements or not wanted.is_plain:
            lock = python_env.cached_lock(wanted, platform)
        else:
            lock = python_env.cached_interpreter(wanted.python, platform)
        return download.write_archive(lock, platform, target) | {"made_for": name}

    return Need(bundle_source.unlocked_path(wanted, platform), {}, make)


def _base_image(job: Job, cluster: Cluster) -> Iterator[Need]:
    source = recipe.base_image(job, cluster)
    architecture = cluster.settings.trainops_platform.partition("/")[2]
    path, reference = bundle_source.base_image_path(source, architecture), Reference.parse(source)
    # An archive cannot keep a registry's digest, so that becomes the tag.
    tag = (reference.digest or "").replace(":", "-") or reference.tag or "latest"
    image = Image("base", f"{reference.registry}/{reference.path}:{tag}", source)
    yield Need(path, {"base": source}, partial(image_archives.make, cluster, image, architecture))


def is_at_the_site(need: Need, cluster: Cluster) -> bool:
    """Whether it is a base image in the site's own registry, which the builder can pull there."""
    base = need.about.get("base")
    return bool(base) and Reference.parse(str(base)).registry.lower() == cluster.registry_host


def registry_answers(cluster: Cluster) -> bool:
    try:
        Registry(cluster).check_login()
    except InputError:
        return False
    return True
