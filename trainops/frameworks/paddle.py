"""A PaddlePaddle script, alone or data-parallel.

The variables are set directly: paddle.distributed.launch writes the whole environment to its logs.
"""

from trainops.config.job import Job
from trainops.errors import Finding
from trainops.frameworks.base import Framework, check_name_is_free, check_roles_are_alike
from trainops.plan import Layout, MetricPattern, Plan, Replica, spelled_out_if_small

WAIT_SECONDS = 600
ENDPOINTS = "PADDLE_TRAINER_ENDPOINTS"
MODEL_FILES = ["*.pdparams", "*.pdiparams", "*.pdmodel"]
# As paddle.Model prints them: step 10/20 - loss: 0.3 - acc: 0.9 - 4ms/step
MODEL_METRICS = MetricPattern("/step", r" - (?P<name>[\w/@.-]+): (?P<value>\S+)")


class Paddle(Framework):
    # Paddle imports setuptools, and does not ask for it.
    requirements = ("paddlepaddle", "setuptools")
    runtime = ("trainops_paddle",)
    module = "paddle"

    def check(self, job: Job) -> list[Finding]:
        return check_roles_are_alike(job) + check_name_is_free(job, self.module)

    def plan(self, job: Job, layout: Layout) -> Plan:
        slots, script = job.slots(), [*job.entry, *job.arguments(layout)]
        endpoints = [layout.addresses[role][index] for role, index in slots]
        wait = ["-m", "trainops_paddle", f"{job.spec.max_stall or WAIT_SECONDS:g}"]
        command = [layout.python, *(wait if len(slots) > 1 else []), *script]
        shared = {ENDPOINTS: ",".join(endpoints)} if len(slots) > 1 else {}
        replicas = []
        for rank, (role, index) in enumerate(slots):
            env = _variables(endpoints, rank, job.resources(role).gpu)
            replicas.append(Replica(role, index, command, env, env_prefixes=shared))
        replicas = spelled_out_if_small(replicas)
        any_model = [] if job.spec.outputs else [[f"**/{name}" for name in MODEL_FILES]]
        return Plan(replicas, outputs=any_model, metric_patterns=[MODEL_METRICS])


def _variables(endpoints: list[str], rank: int, gpus: int | None) -> dict[str, str]:
    own = {"PADDLE_TRAINER_ID": str(rank), "PADDLE_TRAINERS_NUM": str(len(endpoints))}
    if len(endpoints) == 1:
        return own
    hosts = [endpoint.rpartition(":")[0] for endpoint in endpoints]
    return (
        own
        | {
            "PADDLE_MASTER": endpoints[0],
            ENDPOINTS: "",  # All of it is the prefix that the replicas share.
            "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
            "PADDLE_DISTRI_BACKEND": "nccl" if gpus else "gloo",
            **({"FLAGS_selected_gpus": str(hosts[:rank].count(hosts[rank]))} if gpus else {}),
        }
    )
