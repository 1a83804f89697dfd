"""Which of an environment's services and accounts a run is given."""

import re
from dataclasses import replace

from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.images.bundle_source import BundleSource
from trainops.images.code import code_files
from trainops.images.lock import Pins
from trainops.images.python_env import known_lock
from trainops.images.recipe import LOCK_PLATFORMS
from trainops.runs import services
from trainops.target import Target
from trainops_supervisor.folder import Json

SIGN = re.compile(rb"odps|common_io")
"""In the names of MaxCompute's SDK, clients and addresses, and of our variable for its account."""
SEARCHED_BYTES = 1 << 20


def for_run(target: Target, pins: Pins | None) -> tuple[Environment, list[Json]]:
    """As `with_ports`, with the job's secrets, and without what the job cannot use.

    `pins` is None for a job in an image.
    """
    environment, specs = services.with_ports(target.environment)
    if environment.maxcompute and not may_use_tables(target.job, environment, pins):
        only_tables = services.only_behind_tables(target.environment)
        specs = [spec for spec in specs if spec["name"] not in only_tables]
        environment = replace(environment, maxcompute=None)
    return replace(environment, job_secrets=target.secrets), specs


def may_use_tables(job: Job, environment: Environment, pins: Pins | None = None) -> bool:
    """A job may reach MaxCompute by itself, with no table among its inputs. In doubt, it may."""
    if job.reads_tables or job.spec.maxcompute is not None:
        return job.reads_tables or bool(job.spec.maxcompute)
    if (pins := pins or _pins_in_image(job, environment)) is None:
        return True
    names = [job.spec.model_dump_json(), *(package.requirement for package in pins.packages)]
    if SIGN.search(" ".join(names).lower().encode()):
        return True
    for name in code_files(job):
        with (job.folder / name).open("rb") as file:
            if SIGN.search((bytes(name) + file.read(SEARCHED_BYTES)).lower()):
                return True
    return False


def _pins_in_image(job: Job, environment: Environment) -> Pins | None:
    """Return the packages that the job adds to its framework's, or None if they are unknown."""
    if job.spec.dockerfile:
        return None
    if not job.spec.requirements:
        return Pins(conda=[], packages=[])
    platform = LOCK_PLATFORMS[environment.settings.trainops_platform]
    lock = known_lock(job, platform, BundleSource.of(environment))
    return lock.platforms[platform] if lock else None
