"""Run kubectl in the environment's context and namespace, through a bastion if need be."""

import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any, Self

from trainops import paths, tools
from trainops.config.bundle import Bundle
from trainops.config.cluster import Cluster
from trainops.errors import InputError, StageError
from trainops.remote.ports import free_ports
from trainops.remote.ssh import Ssh, write_private

OURS = {"app.kubernetes.io/managed-by": "trainops"}
PULL_SECRET = "trainops-registry"
RUN_SECRET = "trainops-secrets"

REMEDIES = {
    "forbidden: user": "Ask the cluster's administrator for the Role in docs/rbac.yml.",
    "forbidden": "Ask the cluster's administrator about that quota or policy.",
    "context": "Check trainops_kube_context against `kubectl config get-contexts`.",
    "must be logged in": "The kubeconfig's credentials have expired. Get a new one.",
    "connect": "Check that the API server is up. Behind a bastion, set trainops_kube_via.",
}


class KubectlError(StageError):
    @classmethod
    def said(cls, verb: str, message: str) -> Self:
        remedies = (remedy for sign, remedy in REMEDIES.items() if sign in message.lower())
        remedy = next(remedies, "Fix that, and run the command again.")
        return cls.at(f"kubectl {verb}", message, remedy)

    @property
    def is_forbidden(self) -> bool:
        return "Forbidden" in str(self)


@dataclass(frozen=True)
class Reply:
    """The server's answer to a new object."""

    made: dict[str, Any]
    """The object as the server has completed it. Empty if it was refused."""
    refusal: str = ""


class Kubectl:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.env = dict(os.environ)
        self._tunnel: subprocess.Popen[bytes] | None = None
        self._words = [_program(cluster), f"--cache-dir={paths.cache() / 'kubectl'}"]
        if cluster.kubeconfig:
            self._words.append(f"--kubeconfig={cluster.kubeconfig}")
        if cluster.is_existing:
            self._words.append(f"--context={cluster.settings.trainops_kube_context}")

    def __enter__(self) -> Self:
        cluster = self.cluster
        if cluster.control_plane and cluster.kubeconfig and not cluster.kubeconfig.exists():
            fetch_kubeconfig(cluster, cluster.control_plane[0])
        if cluster.settings.trainops_kube_via:
            self._open_tunnel(Ssh.to(cluster.environment, cluster.settings.trainops_kube_via))
        return self

    def __exit__(self, *_: object) -> None:
        if self._tunnel:
            self._tunnel.terminate()
            self._tunnel.communicate()

    def command(self, *words: str, namespaced: bool = True) -> list[str]:
        if not namespaced:
            return [*self._words, *words]
        return [*self._words, f"--namespace={self.cluster.settings.trainops_namespace}", *words]

    def attempt(
        self, *words: str, stdin: str = "", namespaced: bool = True
    ) -> subprocess.CompletedProcess[str]:
        command = self.command(*words, namespaced=namespaced)
        return subprocess.run(command, input=stdin, env=self.env, capture_output=True, text=True)

    def run(self, *words: str, stdin: str = "", namespaced: bool = True) -> str:
        done = self.attempt(*words, stdin=stdin, namespaced=namespaced)
        if done.returncode != 0:
            said = self.cluster.environment.hide(done.stderr.strip().split("\n")[-1])
            raise KubectlError.said(words[0], said)
        return done.stdout

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        options = ("--ignore-not-found", "--output=json", "--request-timeout=15s")
        text = self.run("get", kind, name, *options)
        return dict(json.loads(text)) if text.strip() else None

    def items(self, kind: str, *options: str) -> list[dict[str, Any]]:
        text = self.run("get", kind, *options, "--output=json", "--request-timeout=15s")
        return list(json.loads(text)["items"])

    def serves(self, group: str, resource: str) -> bool:
        """Whether a resource is installed, as in `batch/v1` and `jobs`. This needs no rights."""
        return f'"{resource}"' in self.attempt("get", "--raw", f"/apis/{group}").stdout

    def dry_run(self, item: dict[str, Any]) -> Reply:
        """Put an object through the server's strict validation and admission, and store nothing."""
        return self.create(item, "?dryRun=All&fieldValidation=Strict")

    def create(self, item: dict[str, Any], query: str = "") -> Reply:
        """Create an object in one request. Its resource must be its kind with an s."""
        version, namespace = item["apiVersion"], self.cluster.settings.trainops_namespace
        top = "apis" if "/" in version else "api"
        path = f"/{top}/{version}/namespaces/{namespace}/{item['kind'].lower()}s{query}"
        done = self.attempt("create", "--raw", path, "--filename=-", stdin=json.dumps(item))
        if done.returncode == 0:
            return Reply(json.loads(done.stdout))
        lines = (line for line in done.stderr.splitlines() if not line.startswith("Warning:"))
        said = re.sub(r"^Error from server( \(\w+\))?: ", "", " ".join(lines).strip())
        return Reply({}, self.cluster.environment.hide(said) or "no reason given")

    def _open_tunnel(self, ssh: Ssh) -> None:
        (port,) = free_ports(1)
        program, *rest = ssh.command("cat")  # cat exits when we do, even if we are killed.
        options = ["-o", "ControlPath=none", "-o", "ExitOnForwardFailure=yes"]
        self._tunnel = subprocess.Popen(
            [program, *options, "-D", f"127.0.0.1:{port}", *rest],
            env=ssh.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        while self._tunnel.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    self.env |= {"HTTPS_PROXY": f"socks5://127.0.0.1:{port}", "NO_PROXY": "none"}
                    return
            time.sleep(0.02)
        raise InputError(ssh.unreachable(self._tunnel.communicate()[1]))


def fetch_kubeconfig(cluster: Cluster, host: str, is_dry: bool = False) -> bool:
    """Copy a control-plane host's kubeconfig here. Return whether the copy had to change."""
    path = cluster.kubeconfig
    assert path is not None, "only a cluster of our own has its kubeconfig fetched"
    done = Ssh.to(cluster.environment, host).attempt("cat", "/etc/kubernetes/admin.conf", sudo=True)
    if done.returncode != 0:
        problem = f"gave no kubeconfig: {done.stderr.decode(errors='replace').strip()}"
        raise InputError.at(host, problem, "Run `invoke bootstrap` first.")
    if path.exists() and path.read_bytes() == done.stdout:
        return False
    if path.exists() and path.read_bytes().count(b" server: ") > 1:
        problem = "holds other clusters, and would be overwritten"
        raise InputError.at(path, problem, "Give trainops_kubeconfig a file of its own.")
    if not is_dry:
        write_private(path, done.stdout)
    return True


def _program(cluster: Cluster) -> str:
    """Find kubectl. The bundle's comes first, since it matches the cluster's version."""
    if sys.platform == "linux" and (bundle := Bundle.of(cluster)):
        architecture = "arm64" if platform.machine() == "aarch64" else "amd64"
        if own := bundle.runnable(f"programs/{architecture}/kubectl"):
            return str(own)
    if found := shutil.which("kubectl"):
        return found
    raise tools.missing("kubectl")
