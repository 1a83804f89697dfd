"""Programs: conda-forge's, or for Kubernetes the user's own."""

import re
import shutil
import tempfile
from pathlib import Path

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.config.settings import PinnedFile
from trainops.errors import InputError, StageError
from trainops.provision import pinned

PACKAGES = {
    "kubeadm": "kubernetes-server",
    "kubelet": "kubernetes-node",
    "kubectl": "kubernetes-client",
}
CONDA_PLATFORMS = {"amd64": "linux-64", "arm64": "linux-aarch64"}
ELF_MACHINES = {"amd64": b"\x3e\x00", "arm64": b"\xb7\x00"}


def given(cluster: Cluster, name: str, architecture: str) -> PinnedFile | None:
    """An extra file whose source ends as Kubernetes' own downloads do, such as arm64/kubeadm."""
    extras = cluster.settings.trainops_bundle_extra
    return next((f for f in extras if f"/{f.source}".endswith(f"/{architecture}/{name}")), None)


def origin(cluster: Cluster, name: str, architecture: str) -> str:
    own = given(cluster, name, architecture)
    return own.sha256 if own else ""


def make(cluster: Cluster, name: str, architecture: str, target: Path) -> None:
    version = cluster.settings.trainops_kubernetes_version
    if own := given(cluster, name, architecture):
        program = pinned.obtain(cluster, own).read_bytes()
        # It may not run on this machine, so it is read instead of asked.
        if program[18:20] != ELF_MACHINES[architecture] or f"v{version}".encode() not in program:
            problem = f"is not {name} {version} for linux/{architecture}"
            raise InputError.at(own.source, problem, "Get the one of trainops_kubernetes_version.")
        target.write_bytes(program)
        target.chmod(0o755)
        return
    try:
        spec = f"{PACKAGES[name]} =={version}"
        copy_from_conda_forge(spec, name, CONDA_PLATFORMS[architecture], target)
    except InputError as error:
        remedy = (
            "Choose another version, or list Kubernetes' own download in trainops_bundle_extra, "
            f"with a source that ends in {architecture}/{name}."
        )
        problem = f"has no {name} {version} for {architecture}"
        raise InputError.at("conda-forge", problem, remedy) from error


def copy_from_conda_forge(spec: str, name: str, platform: str, target: Path) -> None:
    """Copy one self-contained program out of a conda-forge package."""
    from trainops.images import conda

    # A project may spread its programs over several packages, such as kubernetes-*.
    project = re.split("[- ]", spec)[0]
    packages = [p for p in conda.solve([spec], platform) if p.file.startswith(f"{project}-")]
    # Beside conda's cache, where installing is only linking.
    with tempfile.TemporaryDirectory(dir=paths.cache()) as prefix:
        conda.install(packages, Path(prefix))
        if not Path(prefix, "bin", name).exists():
            raise StageError.at(packages[-1].file, f"has no {name}", "Choose another version.")
        shutil.copyfile(Path(prefix, "bin", name), target)
    target.chmod(0o755)
