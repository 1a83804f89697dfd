"""A PyTorch script, started once for each rank with torchrun's variables.

torchrun itself is not used: it hides a rank's exit status, and its workers outlive it.
"""

import json
import re
from collections.abc import Iterator

from trainops.config.job import Job
from trainops.errors import Finding
from trainops.frameworks.base import Framework, check_name_is_free, check_roles_are_alike
from trainops.plan import Layout, MetricPattern, Plan, Replica

MODEL_SUFFIXES = ("safetensors", "pt", "pth", "pth.tar", "ckpt", "distcp", "onnx")
MODEL_FILES = [*(f"*.{suffix}" for suffix in MODEL_SUFFIXES), "*model*.bin"]
# {'loss': '3.026', 'epoch': '0.25'}. Before version 5, transformers does not quote the numbers.
TRAINER_METRICS = MetricPattern("'epoch': ", r"'(?P<name>[\w/@.-]+)': (?P<value>[^,}]+)")
# Epoch 1: 100%|##| 4/4 [00:01<00:00, 3.1it/s, v_num=0, val_acc=0.9]
LIGHTNING_METRICS = MetricPattern("v_num=", r", (?!v_num)(?P<name>[\w/@.-]+)=(?P<value>[^,\]]+)")
PEER_ERRORS = (
    r"Connection (closed|reset) by peer|gloo.*(Read error|Broken pipe|Timed out waiting)"
    r"|remote process exit|ncclRemoteError|collective operation timeout|DistNetworkError"
)
BROKEN_GRACE_SECONDS = 5
"""Once a rank has failed, the others are stuck in a collective, and cannot save."""
LAUNCHER = re.compile(
    r"(torchrun|python[\d.]*|accelerate|deepspeed|(ba)?sh|-m (torch.distributed.(run|launch)))( |$)"
)
HCCL_PORTS = range(61000, 65500, 32)
"""HCCL takes 32 ports from the first. These are above those that Linux hands out."""


class PyTorch(Framework):
    requirements = ("torch", "numpy")
    runtime = ("trainops_pytorch",)
    module = "torch"

    def entry_file(self, job: Job) -> str | None:
        return None if job.entry[0] == "-m" or _is_command(job) else job.entry[0]

    def check(self, job: Job) -> list[Finding]:
        findings = [*_check_entry(job), *_check_processes(job)]
        return findings + check_roles_are_alike(job) + check_name_is_free(job, self.module)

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
            broken_grace_seconds=BROKEN_GRACE_SECONDS,
        )


def _is_command(job: Job) -> bool:
    words = " ".join(job.entry)
    return bool(LAUNCHER.match(words)) or (words.startswith("-m ") and job.entry[0] != "-m")


def _check_entry(job: Job) -> Iterator[Finding]:
    module = job.entry[1:2] if job.entry[0] == "-m" else ["none"]
    is_module = module and all(map(str.isidentifier, module[0].replace("-", "_").split(".")))
    if _is_command(job) or job.entry[0].endswith(".sh") or not is_module:
        problem = f"entry {' '.join(job.entry)} is not a Python script or module"
        remedy = (
            "trainops starts the ranks itself. Write train.py or [-m, package.module], with its "
            "flags in args, and --nproc_per_node as processes."
        )
        yield Finding(job.where("entry"), problem, remedy)


def _check_processes(job: Job) -> Iterator[Finding]:
    for role in job.replicas:
        count, resources = job.processes(role), job.resources(role)
        if 0 < (cards := resources.gpu or resources.npu or 0) < count:
            problem = f"processes is {count}, and a {role} has {cards} card{'s' * (cards > 1)}"
            remedy = "A rank usually takes the card of its LOCAL_RANK. Leave processes out."
            yield Finding(job.where("processes"), problem, remedy, "warning")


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
