"""What jobs need in a cluster. Objects that are already there, and are not ours, are left alone."""

import base64
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from trainops.config.cluster import Cluster
from trainops.config.settings import PinnedFile
from trainops.errors import InputError
from trainops.provision.pinned import obtain
from trainops.provision.registry import docker_config, pull_login
from trainops.remote.kubectl import (
    OURS,
    PULL_SECRET,
    READ_SECONDS,
    RUN_SECRET,
    Kubectl,
    KubectlError,
)
from trainops.runs.secrets import cluster_secret

Object = dict[str, Any]
PRIORITIES = {"low": -1000, "normal": 0, "high": 1000}
CLUSTER_WIDE = ("Namespace", "PersistentVolume", "PriorityClass")
START_SECONDS = 120


def ensure_addons(cluster: Cluster, parts: Sequence[str], is_dry: bool) -> list[str]:
    """Apply these parts of the add-ons. Return the changes, which a dry run does not make."""
    config = cluster.kubeconfig
    if is_dry and not cluster.is_existing and not (config and config.exists()):
        return [f"create {part}" for part in parts]
    settings = cluster.settings
    with Kubectl(cluster) as kubectl:
        if not cluster.is_existing:
            _wait_while_starting(kubectl)
        addons = Addons(kubectl, is_dry)
        if "cni" in parts and settings.trainops_cni_manifest:
            addons.apply_file(cluster, settings.trainops_cni_manifest)
        if "namespace" in parts:
            addons.create(_object("Namespace", settings.trainops_namespace))
        if "priorities" in parts and not cluster.is_existing:
            for item in _priority_classes(kubectl):
                addons.create(item)
        for item in _storage(cluster) if "storage" in parts else ():
            addons.create(item)
        for secret in _secrets(cluster) if "secrets" in parts else ():
            addons.update(secret)
        for manifest in settings.trainops_addon_manifests if "manifests" in parts else ():
            addons.apply_file(cluster, manifest)
    return addons.changes


def ensure_manifests(cluster: Cluster, files: Sequence[PinnedFile], is_dry: bool) -> list[str]:
    """Apply manifests to a running cluster, and return the changes."""
    with Kubectl(cluster) as kubectl:
        addons = Addons(kubectl, is_dry)
        for file in files:
            addons.apply_file(cluster, file)
    return addons.changes


def _wait_while_starting(kubectl: Kubectl) -> None:
    """An API server that is starting refuses everybody, which would pass for a lack of rights."""
    deadline = time.monotonic() + START_SECONDS
    ask = ("get", "--raw=/readyz", f"--request-timeout={READ_SECONDS}s")
    while "Error from server" in kubectl.attempt(*ask).stderr and time.monotonic() < deadline:
        time.sleep(1)


class Addons:
    def __init__(self, kubectl: Kubectl, is_dry: bool) -> None:
        self.kubectl = kubectl
        self.is_dry = is_dry
        self.changes: list[str] = []

    def create(self, item: Object) -> None:
        try:
            if self.kubectl.get(item["kind"], item["metadata"]["name"]) is None:
                self._apply(item)
        except KubectlError as error:
            # Rights to one namespace are enough, and do not include looking at these.
            if not (error.is_forbidden and item["kind"] in CLUSTER_WIDE):
                raise

    def update(self, item: Object) -> None:
        name = item["metadata"]["name"]
        there = self.kubectl.get(item["kind"], name)
        if there and not OURS.items() <= there["metadata"].get("labels", {}).items():
            problem = "exists, and trainops did not make it"
            raise InputError.at(f"secret {name}", problem, "Delete it, or use another namespace.")
        if there is None or there.get("data") != item["data"]:
            self._apply(item)

    def apply_file(self, cluster: Cluster, pinned: PinnedFile) -> None:
        self.apply_manifest(pinned.source, str(obtain(cluster, pinned)))

    def apply_manifest(self, name: str, file: str, text: str = "") -> bool:
        """Apply a file, or `text` if the file is `-`. Return whether the cluster differed."""
        # Server-side, since large definitions such as TFJob's do not fit in an annotation.
        options = ("--server-side", "--field-manager=trainops", f"--filename={file}")
        attempt = partial(self.kubectl.attempt, stdin=text, namespaced=False)
        if attempt("diff", *options).returncode == 0:
            return False
        self.changes.append(f"apply {name}")
        # A file that defines a kind and uses it is accepted only the second time.
        if not self.is_dry and attempt("apply", *options).returncode:
            self.kubectl.run("apply", *options, stdin=text, namespaced=False)
        return True

    def _apply(self, item: Object) -> None:
        self.changes.append(f"apply {item['kind']} {item['metadata']['name']}")
        if not self.is_dry:
            options = ("--server-side", "--force-conflicts", "--field-manager=trainops")
            self.kubectl.run("apply", *options, "--filename=-", stdin=json.dumps(item))


def _object(kind: str, name: str, **rest: Any) -> Object:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": OURS}, **rest}


def _priority_classes(kubectl: Kubectl) -> Iterator[Object]:
    """Yield classes that order waiting pods, and never evict a running one.

    A pod with no class would evict those of `low`, so `normal` is the default, if none is yet.
    """
    version = "scheduling.k8s.io/v1"
    there = kubectl.request("GET", f"/apis/{version}/priorityclasses").body.get("items", ())
    has_default = any(item.get("globalDefault") for item in there)
    for name, value in PRIORITIES.items():
        is_default = name == "normal" and not has_default
        rules = {"value": value, "preemptionPolicy": "Never", "globalDefault": is_default}
        yield _object("PriorityClass", name, apiVersion=version, **rules)


def _storage(cluster: Cluster) -> Iterator[Object]:
    """Yield the claim. In our own cluster with no storage class, also a hostPath volume for it."""
    settings = cluster.settings
    name, size = settings.trainops_storage_claim, {"storage": str(settings.trainops_storage_size)}
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": settings.trainops_storage_class}
    claim: Object = {**shared, "resources": {"requests": size}}
    if not settings.trainops_storage_class:
        if cluster.is_existing:
            return
        claim["volumeName"] = f"{settings.trainops_namespace}-{name}"
        volume = {
            **shared,
            "capacity": size,
            "hostPath": {"path": settings.trainops_storage_path, "type": "Directory"},
            "persistentVolumeReclaimPolicy": "Retain",
            "claimRef": {"namespace": settings.trainops_namespace, "name": name},
        }
        yield _object("PersistentVolume", claim["volumeName"], spec=volume)
    yield _object("PersistentVolumeClaim", name, spec=claim)


def _secrets(cluster: Cluster) -> Iterator[Object]:
    def secret(name: str, kind: str, files: Mapping[str, str]) -> Object:
        data = {key: base64.b64encode(text.encode()).decode() for key, text in files.items()}
        return _object("Secret", name, type=kind, data=data)

    yield secret(RUN_SECRET, "Opaque", cluster_secret(cluster.environment))
    if pull_login(cluster):
        login = {".dockerconfigjson": docker_config(cluster)}
        yield secret(PULL_SECRET, "kubernetes.io/dockerconfigjson", login)
