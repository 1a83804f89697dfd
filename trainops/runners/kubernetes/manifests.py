"""A plan as Kubernetes objects: a TFJob, or Indexed Jobs behind a headless Service."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import yaml

from trainops import templates
from trainops.config.cluster import POD_USER, Cluster
from trainops.config.job import Job
from trainops.config.jobfile import Resources
from trainops.errors import InputError
from trainops.plan import Channel, Layout, Plan
from trainops.provision.registry import pull_login
from trainops.remote.kubectl import OURS, PULL_SECRET, RUN_SECRET, Kubectl
from trainops.runners.kubernetes import job_secrets
from trainops.runners.kubernetes.cards import card_patch
from trainops.runners.kubernetes.privileges import with_access, with_only_secrets
from trainops.runners.run_services import may_use_tables
from trainops.runs.secrets import needed_files
from trainops_supervisor import giving_way, pods

Object = dict[str, Any]
Form = Literal["jobs", "tfjob"]

RUN_LABEL, LAUNCH_LABEL, ROLE_LABEL = "trainops/run", "trainops/launch", "trainops/role"
PULL_LABEL = "trainops/pull"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SHARED_DIR, DATA_DIR = "/trainops", "/data/data"
PLAN_DIR = "/etc/trainops/plan"
PORT, CHANNEL_PORT = 2222, 22220
MOST_PLAN_BYTES = 900 * 1024
"""A ConfigMap holds 1 MiB, and the record's has the plan with the other manifests."""
NOT_SUCCEEDED = 3
KUBEFLOW_ROLES = {"chief": "Chief", "worker": "Worker", "ps": "PS", "evaluator": "Evaluator"}
INDEX_LABELS = {
    "jobs": "batch.kubernetes.io/job-completion-index",
    "tfjob": "training.kubeflow.org/replica-index",
}


@dataclass(frozen=True)
class Workload:
    """One launch of a run in a cluster."""

    cluster: Cluster
    run_id: str
    launch: int
    form: str
    """`jobs` or `tfjob`."""
    nodes: Sequence[str] = ()
    """Those that have the image, which the replicas prefer."""
    last_patch: Callable[[Object], Object] = dict
    """Applied to each replica's template, after `trainops_pod_patch`."""

    @property
    def name(self) -> str:
        """The objects' name. Each launch has its own, since old pods may still be terminating."""
        return self.run_id if self.launch == 1 else f"{self.run_id}-r{self.launch}"

    @property
    def selector(self) -> dict[str, str]:
        return {RUN_LABEL: self.run_id, LAUNCH_LABEL: str(self.launch)}

    def layout(self, replicas: Mapping[str, int]) -> Layout:
        addresses = {
            role: [f"{self._host(f'{role}-{index}')}:{PORT}" for index in range(count)]
            for role, count in replicas.items()
        }
        return Layout(self.run_id, "python", "/data", DATA_DIR, "/data/output", addresses)

    def objects(self, plan: Plan, job: Job, image: str) -> list[Object]:
        settings = self.cluster.settings
        latest = f"{SHARED_DIR}/latest/{job.name}"
        plan = replace(plan, start_seconds=settings.trainops_start_timeout)
        channel = Channel(self._host(plan.replicas[0].name), CHANNEL_PORT)
        plan = replace(plan, latest=latest, models_dir=SHARED_DIR, channel=channel)
        is_gang = settings.trainops_scheduler == "volcano"
        is_queued = bool(settings.trainops_queue) and not is_gang
        queue = {"kueue.x-k8s.io/queue-name": settings.trainops_queue} if is_queued else {}
        metadata = {
            "name": self.name,
            "namespace": settings.trainops_namespace,
            "labels": OURS | self.selector | queue,
        }
        roles, uses_tables = [], may_use_tables(job, self.cluster.environment)
        for role, count in job.replicas.items():
            accounts = needed_files(uses_tables, has_lead=role == plan.replicas[0].role)
            replica = self._replica(role, image, job, is_gang, plan)
            roles.append(
                {
                    "count": count,
                    "replacements": count * (plan.retries + 2),
                    "kubeflow_name": KUBEFLOW_ROLES[role],
                    "metadata": metadata | {"name": f"{self.name}-{role}"},
                    "pod": with_only_secrets(replica, accounts),
                }
            )
        values = {
            "metadata": metadata,
            "selector": self.selector,
            "plan": _plan_text(plan, job),
            "roles": roles,
            "total": len(plan.replicas),
            "queue": settings.trainops_queue,
            "priority": job.spec.priority,
            "is_gang": is_gang,
            "is_queued": is_queued,
            "not_succeeded": NOT_SUCCEEDED,
            "gave_way": giving_way.EXIT_STATUS if plan.give_way_seconds else None,
        }
        return [*_load("plan", **values), *_load(self.form, **values)]

    def _host(self, replica: str) -> str:
        service = f".{self.name}" if self.form == "jobs" else ""
        return f"{self.name}-{replica}{service}.{self.cluster.settings.trainops_namespace}.svc"

    def _replica(self, role: str, image: str, job: Job, is_gang: bool, plan: Plan) -> Object:
        settings, asked = self.cluster.settings, job.resources(role)
        # The plan gives each replica its TF_CONFIG. The operator's would reach the export too.
        command = ["env", "-u", "TF_CONFIG", "python", "-m", "trainops_supervisor"]
        command += [f"--plan={PLAN_DIR}/plan.json", run_dir(self.run_id)]
        command += [str(self.launch), f"{role}-$(REPLICA_INDEX)"]
        is_grouped = is_gang and self.form == "jobs"
        shared = pod(
            self.cluster,
            image,
            command,
            labels=self.selector | {ROLE_LABEL: role},
            resources=requirements(self.cluster, asked),
            annotations={"scheduling.k8s.io/group-name": self.name} if is_grouped else {},
            scheduler=settings.trainops_scheduler,
        )
        kind = "annotations" if self.form == "jobs" else "labels"
        (own,) = _load(
            "replica",
            name=self.name,
            subdomain=self.name if self.form == "jobs" else None,
            selector=self.selector,
            port=PORT,
            index_field=f"metadata.{kind}['{INDEX_LABELS[self.form]}']",
            run_folder=f"runs/{self.run_id}",
            plan_dir=PLAN_DIR,
            shm=quantity(asked.shm or asked.memory or 2**30),
        )
        pointers = _pointer_folders(plan) if role == plan.replicas[0].role else []
        if settings.trainops_non_root and not plan.token_file:
            maker = self._folder_maker(shared["spec"]["containers"][0], pointers)
            own["spec"]["initContainers"] = [maker]
        own = merge(preferring(self.nodes), own)
        own = merge(own, card_patch(self.cluster.environment, job, role))
        if plan.token_file:  # A run that is applied by hand has no record to note its nodes in.
            node = {
                "name": pods.NODE_VARIABLE,
                "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}},
            }
            own = merge(own, {"spec": {"containers": [{"name": "tensorflow", "env": [node]}]}})
        template = self.last_patch(merge(merge(shared, own), settings.trainops_pod_patch))
        secret = job_secrets.secret_name(self.run_id, self.launch)
        template = job_secrets.with_variables(template, secret, plan.secrets)
        if job.spec.priority:
            template["spec"]["priorityClassName"] = job.spec.priority
        if not settings.trainops_non_root:
            return template
        # Staged inputs are hard links, so a change to one would reach every run that has it.
        staged = [job.staged_as(name) for name in job.staged_inputs] if plan.token_file else []
        template = with_access(template, DATA_DIR, dict.fromkeys(staged, False))
        folder = f"runs/{self.run_id}"
        access = {".": False, folder: True, f"{folder}/data": False} | dict.fromkeys(pointers, True)
        return with_access(template, SHARED_DIR, access)

    def _folder_maker(self, main: Object, pointers: list[str]) -> Object:
        """For a run that is applied by hand. The kubelet would make its folders as root."""
        folders = [f"{run_dir(self.run_id)}/{name}" for name in ("data", "output")]
        folders += [f"{SHARED_DIR}/{name}" for name in pointers]
        same = {key: main[key] for key in ("image", "resources", "securityContext", "volumeMounts")}
        return {"name": "folders", "command": ["mkdir", "-p", *folders], **same}


def _pointer_folders(plan: Plan) -> list[str]:
    """The folders of shared storage, beside its run's, in which the lead writes."""
    return ["latest", "current", "promotions"] if plan.promote else ["latest"]


def _plan_text(plan: Plan, job: Job) -> str:
    content = plan.as_json()
    compact = json.dumps(content, separators=(",", ":"))
    if len(compact) < MOST_PLAN_BYTES:
        return json.dumps(content, indent=2) if len(plan.replicas) < 100 else compact
    problem = f"the plan of {len(plan.replicas)} replicas is too large for a ConfigMap"
    raise InputError.at(job.where("replicas"), problem, "Use fewer replicas, or shorter arguments.")


def run_dir(run_id: str) -> str:
    return f"{SHARED_DIR}/runs/{run_id}"


def has_operator(kubectl: Kubectl) -> bool:
    """Whether the training operator's definition of TFJob is installed."""
    return kubectl.serves("kubeflow.org/v1", "tfjobs")


def pod(cluster: Cluster, image: str, command: list[str], labels: Object, **more: Any) -> Object:
    """The template that every pod of ours starts from."""
    settings = cluster.settings
    (template,) = _load(
        "pod",
        image=image,
        command=command,
        # An Istio sidecar would keep a finished pod running.
        labels=OURS | labels | {"sidecar.istio.io/inject": "false"},
        grace_seconds=math.ceil(settings.trainops_grace) + 10,
        pull_secrets=[{"name": PULL_SECRET}] if pull_login(cluster) else [],
        node_selector=settings.trainops_node_selector,
        tolerations=settings.trainops_tolerations,
        claim=settings.trainops_storage_claim,
        secret=RUN_SECRET,
        shared_dir=SHARED_DIR,
        secrets_dir="/etc/trainops/secrets",
        runtime_dir="/opt/trainops/runtime",
        **{"annotations": {}, "scheduler": "", **more},
    )
    if not settings.trainops_non_root:
        return template
    # The image may have no such user, or give it no home.
    variables = [{"name": "HOME", "value": "/tmp"}, {"name": "USER", "value": "trainops"}]
    merge_in = {"spec": {"containers": [{"name": "tensorflow", "env": variables}]}}
    return non_root(merge(template, merge_in))


def preferring(nodes: Sequence[str]) -> Object:
    """Return a patch for a pod that should go to one of these nodes, but may go to any."""
    names = ({"key": "metadata.name", "operator": "In", "values": [node]} for node in nodes)
    terms = [{"weight": 100, "preference": {"matchFields": [name]}} for name in names]
    return {"spec": {"affinity": {"nodeAffinity": {PREFERRED: terms}}}} if terms else {}


def non_root(template: Object) -> Object:
    """Return a pod or its template with what Pod Security `restricted` requires."""
    names = [container["name"] for container in template["spec"]["containers"]]
    (patch,) = _load("non-root", user=POD_USER, containers=names)
    return dict(merge(template, patch))


def requirements(cluster: Cluster, asked: Resources) -> Object:
    """Return requests and limits. By default CPU has no limit: throttling wastes idle cores."""
    limits = {
        "memory": asked.memory and quantity(asked.memory),
        "nvidia.com/gpu": asked.gpu,
        cluster.settings.trainops_npu_resource: asked.npu,
    }
    limits = {name: str(amount) for name, amount in limits.items() if amount}
    cpu = {"cpu": f"{round((asked.cpu or 1) * 1000)}m"}
    if cluster.settings.trainops_limit_cpu:
        limits |= cpu
    return {"requests": (cpu if asked.cpu else {}) | limits, "limits": limits}


def quantity(size: int) -> str:
    units = (("Gi", 2**30), ("G", 10**9), ("Mi", 2**20), ("M", 10**6), ("", 1))
    return next(f"{size // factor}{unit}" for unit, factor in units if size % factor == 0)


def merge(old: Any, patch: Any) -> Any:
    """Apply a patch: mappings by key, named items by name. null removes, all else replaces."""
    if isinstance(old, dict) and isinstance(patch, dict):
        merged = old | {key: merge(old.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if not (isinstance(old, list) and isinstance(patch, list)):
        return patch
    if not all(isinstance(item, dict) and "name" in item for item in old + patch):
        return patch
    by_name = {item.get("mountPath", item["name"]): item for item in old}
    for item in patch:
        key = item.get("mountPath", item["name"])
        by_name[key] = merge(by_name.get(key), item)
    return list(by_name.values())


def as_yaml(objects: list[Object]) -> str:
    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    return yaml.dump_all(json.loads(json.dumps(objects)), Dumper=Dumper, sort_keys=False)


def from_yaml(text: str) -> list[Object]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return list(filter(None, yaml.load_all(text, Loader=loader)))


def _load(template: str, /, **values: object) -> list[Object]:
    return from_yaml(templates.render(f"manifests/{template}.yml.j2", **values))
