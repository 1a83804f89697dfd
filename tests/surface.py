"""Prints the public names of the checkout in the current folder, as JSON.

To pin a release, run this with that release's Python, in a checkout of it:

    .venv/bin/python -B - < PATH/tests/surface.py > PATH/tests/fixtures/released/surface.json
"""

import dataclasses
import inspect
import json
import pkgutil
import tempfile
from collections import defaultdict
from pathlib import Path

import jinja2
import yaml
from jinja2 import nodes
from pydantic import BaseModel

from tests.unit import test_npu_plan
from trainops.cli import namespace
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.jobfile import JobFile
from trainops.config.settings import Settings
from trainops.provision import site
from trainops.provision.host import Host
from trainops.runs.reasons import REMEDIES
from trainops.runs.record import Record

PYTHON_NAMES = """
    common_io.table:TableReader common_io.table:TableWriter
    common_io.exception:OutOfRangeException common_io.exception:TableError
    uaitrain.arch.pytorch.uargs:add_uai_args
    trainops_parts.join:is_split trainops_parts.join:join trainops_parts.join:original
    trainops_parts.join:PartsError
    trainops.cli:main trainops.cli:namespace trainops.cli.images:pack_with_old_flags
    trainops.operations.pack.old_flags:OldFlags
    trainops.operations.deploy:deploy trainops.operations.deploy:Options
    trainops.operations.target:Target
    trainops.frameworks:Framework trainops.frameworks.base:Framework
    trainops.plan:Plan trainops.plan:Layout
""".split()  # noqa: SIM905
# Run with `python -m`, or importable only beside a framework.
MODULES = """
    trainops/lab/maxcompute trainops/lab/local_store trainops/config/jobfile
    trainops/operations/tensorboard/pins runtime/uaitrain/arch/tensorflow/uflag
    runtime/trainops_supervisor runtime/trainops_staging runtime/trainops_staging/upload
    runtime/trainops_easyrec runtime/trainops_paddle runtime/trainops_paddle_v1
""".split()  # noqa: SIM905
FILES = (
    "playbooks/*.yml",
    "roles/*/tasks/main.yml",
    "roles/*/templates/*",
    "plugins/[acfl]*/*.py",
    "plugins/modules/*.py",
    "dockerfiles/*",
    "manifests/*",
    "scripts/benchmark.sh",
    "scripts/tf_deploy.py",
    "docs/job.schema.json",
    "docs/rbac.yml",
)
INVENTORY = """
all:
  vars: {trainops_runner: kubernetes, trainops_kubernetes_image_repository: registry.invalid/k8s}
  children:
    control_plane: {hosts: {one: {ansible_host: 192.0.2.1}}}
    trainers: {hosts: {one: {}}}
"""
BARE_HOST = {
    **dict.fromkeys(("has_swap", "has_docker"), False),
    "address": "192.0.2.1",
    "user": "ops",
    "packages": "",
    "files": defaultdict(str),
    "distribution": "debian",
    "release": "12",
    "machine": "x86_64",
    "kernel": "6.1.0",
    "kubernetes": {
        **dict.fromkeys(("is_foreign", "is_member"), False),
        "fixed": {},
        "programs": {"kubelet": ""},
        "images": [],
    },
}


def tasks():
    """With each flag's type and default, and the order of positional arguments."""
    for context in namespace.to_contexts():
        yield context.name
        for place, argument in enumerate(context.positional_args):
            yield f"{context.name} argument {place + 1} is {argument.names[0]}"
        for flag, argument in context.flags.items():
            yield f"{context.name} {flag}: {argument.kind.__name__} = {argument.default!r}"


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            yield from keys(field.annotation, f"{prefix}{name}.")
        yield prefix + name


def defaults(model):
    optional = {
        name: field.default for name, field in model.model_fields.items() if not field.is_required()
    }
    for name, value in optional.items():
        if not isinstance(value, BaseModel):
            yield f"{name} = {json.dumps(value, default=str)}"


def role_variables(root):
    for file in root.glob("roles/*/meta/argument_specs.yml"):
        for entry in yaml.safe_load(file.read_text())["argument_specs"].values():
            yield from entry.get("options") or {}


def kubeadm_variables(root):
    """The variables that a workspace's copy of the kubeadm templates can read."""
    for file in root.glob("roles/kubernetes/templates/*"):
        for name in jinja2.Environment().parse(file.read_text()).find_all(nodes.Name):
            yield name.name


def nested_keys(mapping, prefix):
    for key, value in mapping.items():
        yield f"{prefix}.{key}"
        if isinstance(value, dict) and key != "labels":
            yield from nested_keys(value, f"{prefix}.{key}")


def facts():
    with tempfile.TemporaryDirectory() as folder:
        inventory = Path(folder, "inventory.yml")
        inventory.write_text(INVENTORY)
        cluster = Cluster(load_environment(inventory))
        yield from nested_keys(site.shared_variables(cluster), "trainops")
        yield from nested_keys(Host(cluster, "one", BARE_HOST).facts(), "this")
        plan = test_npu_plan.plan.__wrapped__(Path(folder))
        yield from nested_keys(
            plan(test_npu_plan.host(), test_npu_plan.OLD).for_roles(), "npu_plan"
        )


def parameters(function):
    """In order, each followed by its default if it has one."""
    bare = (
        one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()
    )
    return [str(one) for one in bare]


def python_names():
    """Each name and class member with its parameters, or with None if it is not called."""
    for name in PYTHON_NAMES:
        thing = pkgutil.resolve_name(name)
        is_class = inspect.isclass(thing)
        is_called = inspect.isfunction(thing) or (is_class and not issubclass(thing, Exception))
        yield name, parameters(thing) if is_called else None
        for member, value in inspect.getmembers(thing) if is_class and is_called else ():
            is_field = dataclasses.is_dataclass(thing) and member in thing.__dataclass_fields__
            if not member.startswith("_") and not is_field:
                yield f"{name}.{member}", parameters(value) if inspect.isfunction(value) else None


def rights(root):
    for rule in yaml.safe_load((root / "docs/rbac.yml").read_text())["rules"]:
        for group in rule["apiGroups"]:
            for resource in rule["resources"]:
                yield from (f"{verb} {group}/{resource}" for verb in rule["verbs"])


def surface(root):
    names = {
        "tasks": tasks(),
        "job keys": [*keys(JobFile), *defaults(JobFile)],
        "settings": [*keys(Settings), *defaults(Settings)],
        "role variables": role_variables(root),
        "kubeadm variables": kubeadm_variables(root),
        "facts": facts(),
        "files": (str(file.relative_to(root)) for glob in FILES for file in root.glob(glob)),
        "modules": (
            name
            for name in MODULES
            if (root / f"{name}.py").exists() or (root / name / "__main__.py").exists()
        ),
        "record keys": keys(Record),
        "reason codes": REMEDIES,
        "rights": rights(root),
    }
    return {kind: sorted(set(found)) for kind, found in names.items()} | {
        "python": dict(python_names())
    }


if __name__ == "__main__":
    print(json.dumps(surface(Path.cwd()), indent=1))
