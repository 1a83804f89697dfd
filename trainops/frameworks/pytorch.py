"""A PyTorch script, started once for each rank with torchrun's variables.

torchrun itself is not used: it hides a rank's exit status, and its workers outlive it.
"""

import json

from trainops.config.job import Job
from trainops.errors import Finding
from trainops.frameworks.base import Framework
from trainops.plan import Layout, MetricPattern, Plan, Replica

MODEL_FILES = ["*.safetensors", "*.pt", "*.pth", "*.ckpt", "*.distcp", "*.onnx", "*model*.bin"]
# {'loss': '3.026', 'epoch': '0.25'}. Before version 5, transformers does not quote the numbers.
TRAINER_METRICS = MetricPattern("'epoch': ", r"'(?P<name>[\w/@.-]+)': (?P<value>[^,}]+)")
# Epoch 1: 100%|##| 4/4 [00:01<00:00, 3.1it/s, v_num=0, val_acc=0.9]
LIGHTNING_METRICS = MetricPattern("v_num=", r", (?!v_num)(?P<name>[\w/@.-]+)=(?P<value>[^,\]]+)")
PEER_ERRORS = (
    r"Connection (closed|reset) by peer|gloo.*(Read error|Broken pipe|Timed out waiting)"
    r"|remote process exit|ncclRemoteError|collective operation timeout|DistNetworkError"
)
HCCL_PORTS = range(61000, 65500, 32)
"""HCCL takes 32 ports from the first. These are above those that Linux hands out."""


class PyTorch(Framework):
    requirements = ("torch", "numpy")
    runtime = ("trainops_pytorch",)
    module = "torch"

    def check(self, job: Job) -> list[Finding]:
        remedy = "Its ranks are all alike. Use workers."
        others = [role for role in job.replicas if role not in ("chief", "worker")]
        return [
            Finding(job.where("replicas", r), f"pytorch has no role {r}", remedy) for r in others
        ]

    def plan(self, job: Job, layout: Layout) -> Plan:
        slots = job.slots()
        places = [layout.addresses[role][index].rpartition(":") for role, index in slots]
        hosts, port = [host for host, _, _ in places], int(places[0][2])
        world = sum(job.processes(role) for role, _ in slots)
        env = {
            "MASTER_ADDR": hosts[0],
            "MASTER_PORT": str(port),
            "WORLD_SIZE": str(world),
            "ROLE_NAME": "default",
            "ROLE_WORLD_SIZE": str(world),
            "GROUP_WORLD_SIZE": str(len(slots)),
            "TORCHELASTIC_RUN_ID": layout.run_id,
            "TORCHELASTIC_MAX_RESTARTS": str(job.spec.retries),
        }
        peer = next((host for host in hosts if host != hosts[0]), "")
        replicas: list[Replica] = []
        for number, (role, index) in enumerate(slots):
            count, first = job.processes(role), replicas[-1].ranks[-1] + 1 if replicas else 0
            defaults = _defaults(job, role, hosts.count(hosts[number]), port)
            settings = {"defaults": defaults, "peer": peer, "saves_to": job.spec.saves_to}
            wrapper = ["-m", "trainops_pytorch", json.dumps(settings)]
            command = [layout.python, *wrapper, *job.entry, *job.arguments(layout)]
            own = {"GROUP_RANK": str(number), "LOCAL_WORLD_SIZE": str(count)}
            replicas.append(
                Replica(role, index, command, own, ranks=[*range(first, first + count)])
            )
        return Plan(
            replicas,
            env=env,
            outputs=[] if job.spec.outputs else [[f"**/{name}" for name in MODEL_FILES]],
            metric_patterns=[TRAINER_METRICS, LIGHTNING_METRICS],
            reads_trainer_bar=True,
            metric_files=["**/all_results.json", "**/version_*/metrics.csv"],
            peer_errors=PEER_ERRORS,
        )


def _defaults(job: Job, role: str, replicas_on_host: int, port: int) -> dict[str, str]:
    """The variables that a rank gets unless its job, image or host has set them."""
    resources, count = job.resources(role), job.processes(role)
    defaults = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}
    if not (resources.gpu or resources.npu):
        # Without it, each rank of a transformers Trainer would train a model of its own.
        defaults["ACCELERATE_USE_CPU"] = "true"
    if resources.cpu or count * replicas_on_host > 1:
        defaults["OMP_NUM_THREADS"] = str(max(int((resources.cpu or 0) / count), 1))
    if resources.npu:
        defaults["HCCL_IF_BASE_PORT"] = str(HCCL_PORTS[port % len(HCCL_PORTS)])
    return defaults
