"""Whether a bundle that carries jobs carries this one."""

from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding, InputError
from trainops.images import recipe
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import this_platform
from trainops.images.python_env import lock_for


def check_carried(job: Job, environment: Environment, in_image: bool) -> list[Finding]:
    """Check for the job's image, or else for running it on this machine."""
    cluster, platform = Cluster(environment), environment.settings.trainops_platform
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
