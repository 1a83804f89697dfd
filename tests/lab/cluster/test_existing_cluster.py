import pytest
import yaml

from tests.integration.jobs import script_job
from tests.lab.lab import KUBECONFIG
from trainops.lab import layout


@pytest.fixture
def guest(cluster):
    """Somebody with rights to one namespace, who reaches the API server only through node2."""
    cluster.follow(
        "operate/existing-cluster.md",
        "grant",
        NAMESPACE="trainops",
        YOU="guest",
        KUBECONFIG=KUBECONFIG,
        KUBECACHEDIR=cluster.folder,
    )
    config = cluster.on("node1", "kubeadm kubeconfig user --client-name=guest")
    # This machine has no route to the cluster's service addresses.
    (cluster.folder / "guest.conf").write_text(config.replace("10.213.0.11:6443", "10.215.0.1:443"))
    return {
        "trainops_kubeconfig": str(cluster.folder / "guest.conf"),
        "trainops_kube_context": yaml.safe_load(config)["current-context"],
        "trainops_kube_via": "node2",
    }


@pytest.mark.changes_hosts
def test_one_namespace_behind_a_bastion_is_enough(cluster, guest):
    cluster.kubectl("delete", "secret", "trainops-registry", "--namespace=trainops")
    cluster.on("node2", f"docker logout {layout.REGISTRY}")
    env = cluster.variant({"header": ["node2"]}, **guest)
    said = cluster.follow("operate/existing-cluster.md", "use", ENV=env)
    assert "TASK [registry_login" in said
    for role in ("base", "containerd", "docker", "kubernetes"):
        assert f"TASK [{role} :" not in said
    job = script_job(cluster, "save()", resources={"cpu": "100m"})
    done = cluster("deploy", "--env", env, "--job", job, "--set", "trainops_ask=true")
    assert "warning: the nodes cannot be read" in done.stderr
    assert "is an existing cluster" in cluster("reset", "--env", env, "--yes", status=2).stderr
    assert all(cluster.nodes().values())
