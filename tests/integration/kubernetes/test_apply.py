"""`apply --dry-run` against a real API server."""

import json
import os
import subprocess

import pytest

from tests.api_server import NAMESPACE, ApiServer
from tests.conftest import wait_for
from trainops.lab import archives, parts

DEFINITION = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tfjobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: TFJob, plural: tfjobs}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
"""
TFJOB = """\
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: ctr
spec:
  tfReplicaSpecs:
    Worker:
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.invalid/ctr:1
              resources:
                limits: {nvidia.com/gpu: 2}
              envFrom:
                - secretRef: {name: token}
                - secretRef: {name: extras, optional: true}
                - configMapRef: {name: beside}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: data}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: beside}
"""
NEEDS = """\
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: token}}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu1}
    status: {allocatable: {nvidia.com/gpu: "2"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: operator}
    spec: {containers: [{name: main, image: registry.invalid/training-operator:1}]}
"""


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    version = archives.KUBERNETES
    client = parts.conda_programs(f"kubectl-{version}", f"kubernetes-client =={version}")
    with ApiServer(tmp_path_factory.mktemp("cluster") / "server") as server:
        [context] = json.loads(server.kubeconfig.read_text())["contexts"]

        def kubectl(*words, stdin="", check=True):
            own = [f"--kubeconfig={server.kubeconfig}", f"--cache-dir={server.folder}/cache"]
            command = [client / "kubectl", *own, f"--context={context['name']}", *words]
            done = subprocess.run(command, input=stdin, text=True, capture_output=True)
            assert not check or done.returncode == 0, done.stderr
            return done

        kubectl.config, kubectl.context, kubectl.folder = server.kubeconfig, context["name"], client
        kubectl("create", "serviceaccount", "default")
        kubectl("apply", "--filename=-", stdin=DEFINITION)
        wait_for(lambda: "kubeflow.org/v1" in kubectl("api-versions").stdout.split())
        yield kubectl


@pytest.fixture
def dry_run(cli, kubectl):
    """The words of a dry run of this text."""
    cli.env["PATH"] = f"{kubectl.folder}:{os.environ['PATH']}"
    settings = {
        "trainops_kubeconfig": str(kubectl.config),
        "trainops_kube_context": kubectl.context,
        "trainops_namespace": NAMESPACE,
    }

    def words(text):
        files = {"site.yml": json.dumps({"all": {"vars": settings}}), "tfjob.yaml": text}
        folder = cli.write("site", files)
        return "apply", folder / "tfjob.yaml", "--env", folder / "site.yml", "--dry-run"

    return words


def test_a_dry_run_names_what_the_cluster_lacks_until_it_has_it(cli, kubectl, dry_run):
    warnings = [text.partition("tfjob.yaml:")[2] for text in cli.json(*dry_run(TFJOB))["warnings"]]
    assert [text.partition(",")[0] for text in warnings] == [
        "16: the namespace has no Secret token",
        "20: the namespace has no PersistentVolumeClaim data",
        "14: no node has 2 of nvidia.com/gpu",
        "2: no pod of the training operator is running",
    ]
    assert "see the 4 warnings" in cli(*dry_run(TFJOB)).stdout

    kubectl("create", "--filename=-", stdin=NEEDS)
    running = '--patch={"status": {"phase": "Running"}}'
    kubectl("patch", "pod/operator", "--subresource=status", "--type=merge", running)
    assert "passed every check" in cli(*dry_run(TFJOB)).stdout
    assert "no node has 4 of" in cli(*dry_run(TFJOB.replace("gpu: 2", "gpu: 4"))).stderr


@pytest.mark.parametrize("name", ["name: ctr", "name: beside"])
def test_a_foreign_namespace_is_reported_once(cli, dry_run, name):
    separator = "\n  " if name == "name: ctr" else ", "
    head, _, tail = TFJOB.rpartition(name)
    text = f"{head}{name}{separator}namespace: theirs{tail}"
    [finding] = cli.json(*dry_run(text), status=2)["findings"]
    assert finding["problem"].startswith("the namespace is theirs")
