"""Checks of the offline bundle."""

from trainops.config.bundle import INDEX, Bundle
from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding, InputError
from trainops.images import recipe
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import this_platform
from trainops.images.python_env import lock_for
from trainops.paths import shown


def check_carried(job: Job, environment: Environment, in_image: bool) -> list[Finding]:
    """Check that the bundle exists and, if it carries jobs, that it carries this one.

    The job is checked for its image if `in_image`, or else for this machine.
    """
    cluster, platform = Cluster(environment), environment.settings.trainops_platform
    bundle = Bundle.of(cluster, is_thorough=False)
    if bundle and not (bundle.folder / INDEX).exists():
        where = environment.where("trainops_bundle")
        problem = f"{shown(bundle.folder)} holds no bundle, so hosts cannot be set up"
        remedy = "Make it with `invoke bundle`. If the hosts have mirrors, remove trainops_bundle."
        return [Finding(where, problem, remedy, "warning")]  # Hosts that are set up need none.
    try:
        if job.spec.dockerfile or not (source := BundleSource.of(environment)):
            return []
        if in_image:
            lock_for(job, recipe.LOCK_PLATFORMS[platform], source)
            source.base_image(recipe.base_image(job, cluster), platform.partition("/")[2])
        else:
            lock_for(job, this_platform(), source)
    except InputError as error:
        return list(error.findings)
    return []
