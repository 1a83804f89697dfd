"""Whether the job's image can be built, and pushed."""

from trainops.config.cluster import Cluster
from trainops.config.job import Job
from trainops.errors import Finding, InputError
from trainops.images.recipe import base_image
from trainops.images.registry import Registry
from trainops.images.registry_session import RegistryUnreachable


def check_image(job: Job, cluster: Cluster, offline: bool) -> list[Finding]:
    if not cluster.registry_host:
        remedy = "Set trainops_registry to HOST/NAMESPACE."
        return [Finding(cluster.environment.where(), "there is no registry for images", remedy)]
    try:
        if not job.spec.dockerfile:
            base_image(job, cluster)
        if not offline:
            Registry(cluster).check_login()
    except RegistryUnreachable as error:
        # It may be one that only the builder can reach, or that bootstrap has yet to install.
        return [] if cluster.settings.trainops_builder or cluster.registry else list(error.findings)
    except InputError as error:
        return list(error.findings)
    return []
