"""Which of an environment's services a run is given."""

from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.images.code import code_files
from trainops.images.lock import Pins
from trainops.runs import services
from trainops.target import Target
from trainops_supervisor.folder import Json

SIGN = b"odps"
"""In the names of MaxCompute's SDK, client and addresses, and of our variable for its account."""
SEARCHED_BYTES = 1 << 20


def for_run(target: Target, pins: Pins | None) -> tuple[Environment, list[Json]]:
    """As `with_ports`, without what the job cannot use. `pins` is None if its Python is unknown."""
    environment, specs = services.with_ports(target.environment)
    only_tables = services.only_behind_tables(target.environment)
    if only_tables and pins and not _may_use_tables(target.job, pins):
        specs = [spec for spec in specs if spec["name"] not in only_tables]
    return environment, specs


def _may_use_tables(job: Job, pins: Pins) -> bool:
    """A job may reach MaxCompute by itself, with no table among its inputs."""
    names = [job.spec.model_dump_json(), *(package.requirement for package in pins.packages)]
    if job.reads_tables or SIGN in " ".join(names).lower().encode():
        return True
    for name in code_files(job):
        with (job.folder / name).open("rb") as file:
            if SIGN in (bytes(name) + file.read(SEARCHED_BYTES)).lower():
                return True
    return False
