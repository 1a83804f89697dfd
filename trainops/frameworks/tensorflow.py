"""A TensorFlow script, alone or as a cluster."""

import json
from dataclasses import replace

from trainops.config.job import Job
from trainops.errors import Finding
from trainops.frameworks import uai
from trainops.frameworks.base import Framework
from trainops.plan import Layout, MetricPattern, Plan, Replica, spelled_out_if_small

ESTIMATOR_METRICS = MetricPattern(
    "Saving dict for global step", r"(?P<name>[\w/@.-]+) = (?P<value>[^\s,]+)"
)
KERAS_METRICS = MetricPattern("/step - ", r" - (?P<name>[\w/@.-]+): (?P<value>\S+)")

MODEL_FILES = ["saved_model.pb", "*.keras", "*.h5", "*.index", "*.tflite"]


def cluster_replicas(job: Job, layout: Layout, command: list[str]) -> list[Replica]:
    """The same command for every role. A parameter server never exits, so it does not decide."""
    replicas = [Replica(role, index, command, deciding=role != "ps") for role, index in job.slots()]
    return _with_tf_config(replicas, layout) if len(replicas) > 1 else replicas


def _with_tf_config(replicas: list[Replica], layout: Layout) -> list[Replica]:
    """Give each replica its TF_CONFIG. A large plan holds the shared part only once."""
    # An evaluator that is listed in the cluster has hung TF 1.x Estimators.
    cluster = {name: hosts for name, hosts in layout.addresses.items() if name != "evaluator"}
    prefix = f'{{"cluster": {json.dumps(cluster)}, "task": '

    def configured(replica: Replica) -> Replica:
        task = json.dumps({"type": replica.role, "index": replica.index})
        rest = f'{task}, "environment": "cloud"}}'
        return replace(replica, env={"TF_CONFIG": rest}, env_prefixes={"TF_CONFIG": prefix})

    return spelled_out_if_small(list(map(configured, replicas)))


def script_replicas(job: Job, layout: Layout, command: list[str]) -> list[Replica]:
    """Replicas for a user's own command, with UCloud's flags if the code uses uaitrain."""
    replicas = cluster_replicas(job, layout, command)
    if not job.uses_uai:
        return replicas
    gpus = {role: job.resources(role).gpu or 0 for role in job.replicas}
    return [
        replace(replica, command=uai.with_fixed_flags(command, layout, gpus[replica.role]))
        for replica in replicas
    ]


class TensorFlow(Framework):
    requirements = ("tensorflow",)
    module = "tensorflow"

    def check(self, job: Job) -> list[Finding]:
        return uai.check_arguments(job)

    def plan(self, job: Job, layout: Layout) -> Plan:
        command = [layout.python, *job.entry, *job.arguments(layout)]
        # A script may save its model in any form, so a job's own `outputs` replace this guess.
        any_model = [] if job.spec.outputs else [[f"**/{name}" for name in MODEL_FILES]]
        return Plan(
            script_replicas(job, layout, command),
            outputs=any_model,
            metric_patterns=[ESTIMATOR_METRICS, KERAS_METRICS],
        )
