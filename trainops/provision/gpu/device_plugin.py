"""What a cluster needs to give pods GPUs: the RuntimeClass, and NVIDIA's device plugin."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.settings import PinnedFile
from trainops.errors import Finding
from trainops.images import docker_archive
from trainops.images.references import Reference
from trainops.images.registry import Registry
from trainops.provision import pinned
from trainops.provision.addons import Addons
from trainops.provision.gpu.plan import LABEL
from trainops.remote.kubectl import OURS, Kubectl
from trainops.templates import render

RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "nvidia", "labels": OURS},
    "handler": "nvidia",
}
TEMPLATE = "manifests/nvidia-device-plugin.yml.j2"
START_SECONDS = 180


def ensure(
    cluster: Cluster, images: Mapping[str, PinnedFile], is_dry: bool
) -> tuple[list[str], list[Finding]]:
    """Apply the class, and a plugin for each architecture. Return the changes and warnings."""
    pushes, warnings = [], []
    with Kubectl(cluster) as kubectl:
        addons = Addons(kubectl, is_dry)
        addons.create(RUNTIME_CLASS)
        for architecture, file in images.items():
            image = f"{cluster.settings.trainops_registry}/k8s-device-plugin:{file.sha256[:12]}"
            pushes += _push(cluster, file, image, is_dry)
            name = f"nvidia-device-plugin-{architecture}"
            selector = LABEL | {"kubernetes.io/arch": architecture}
            text = render(TEMPLATE, name=name, image=image, labels=OURS, node_selector=selector)
            if addons.apply_manifest(f"DaemonSet {name}", "-", text) and not is_dry:
                warnings += _wait(kubectl, name)
    return pushes + addons.changes, warnings


def _push(cluster: Cluster, file: PinnedFile, image: str, is_dry: bool) -> list[str]:
    repository = Registry(cluster).repository_of(Reference.parse(image))
    tag = image.rpartition(":")[2]
    if repository.digest_of(tag):
        return []
    if not is_dry:
        paths.cache().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=paths.cache()) as scratch:
            archive = pinned.obtain(cluster, file)
            found = docker_archive.read(archive, archive.name, Path(scratch))
            for blob in (found.config_blob, *found.layers):
                repository.put_blob(blob, lambda sent: None)
            repository.put_manifest(tag, found)
    return [f"push {image}"]


def _wait(kubectl: Kubectl, name: str) -> list[Finding]:
    """A dead node holds up a rollout, so one that does not end is only a warning."""
    where = ("--namespace=kube-system", f"daemonset/{name}")
    done = kubectl.attempt(
        "rollout", "status", *where, f"--timeout={START_SECONDS}s", namespaced=False
    )
    if done.returncode == 0:
        return []
    problem = f"is not running on every node after {START_SECONDS} s"
    return [Finding(name, problem, f"See `kubectl logs {' '.join(where)}`.", "warning")]
