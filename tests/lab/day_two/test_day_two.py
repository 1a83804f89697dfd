import pytest

from tests.conftest import wait_for
from tests.lab import states
from tests.lab.lab import KUBECONFIG
from trainops.lab import credentials, sandbox, services

RUNBOOK = "operate/runbook.md"


def reset(lab):
    lab.follow(RUNBOOK, "reset", typing="y\n")


RESET = states.State("reset", states.CLUSTER, reset, is_saved=False)


def set_registry_password(password):
    (credentials.FOLDER / "registry").write_text(password)
    sandbox.stop_daemon("registry")
    services.start_servers()


@pytest.mark.changes_hosts
def test_a_node_is_retired_and_added_again(cluster):
    groups = {"control_plane": ["node1"], "workers": ["node2"], "retired": ["node3"]}
    cluster.follow(RUNBOOK, "retire", ENV=cluster.variant(groups))
    assert list(cluster.nodes()) == ["node1", "node2"]
    assert "10.213.0.13" not in cluster.on("node2", "ip route")
    assert cluster.on("node3", "ls /etc/trainops") == ""

    labelled = cluster.variant(kubernetes_node_labels={"pool": "night"})
    cluster.follow(RUNBOOK, "add", ENV=labelled, NODE="node3")
    assert cluster.kubectl("get", "nodes", "--selector=pool=night", "-oname") == "node/node3"
    cluster("verify", "--env", "lab")


@pytest.mark.changes_hosts
def test_a_rotated_password_reaches_every_user_of_it(cluster):
    cluster.undo.callback(set_registry_password, credentials.password("registry"))
    set_registry_password('it\'s "new" $HOME {{ 7 }} \\n')
    assert "cannot pull" in cluster("verify", "--env", "lab", "--only", "docker", status=1).stderr
    cluster.follow(RUNBOOK, "rotate")
    cluster("verify", "--env", "lab")
    # With no pull secret, only containerd's own login can bring this.
    pod = (
        "run",
        "bare",
        "--image=10.213.0.1:5000/lab/busybox:stable",
        "--image-pull-policy=Always",
    )
    assert "pulled" in cluster.kubectl(
        *pod, "--rm", "--attach", "--restart=Never", "--", "sh", "-c", "sleep 2; echo pulled"
    )


def test_certificates_are_renewed(cluster):
    served = """python3 -c 'import ssl; print(ssl.get_server_certificate(("127.0.0.1", 6443)))'"""
    old = cluster.on("node1", served), KUBECONFIG.read_text()
    cluster.follow(RUNBOOK, "renew")
    assert cluster.on("node1", served) != old[0]
    assert KUBECONFIG.read_text() != old[1]
    wait_for(lambda: all(cluster.nodes().values()))


def test_etcd_is_backed_up_and_restored(cluster):
    snapshot = cluster.folder / "etcd.db"
    delete = ("delete", "configmaps", "before", "after", "--ignore-not-found")
    cluster.undo.callback(cluster.kubectl, *delete)
    cluster.kubectl("create", "configmap", "before")
    cluster.follow(RUNBOOK, "backup", SNAPSHOT=snapshot)
    assert snapshot.stat().st_mode & 0o777 == 0o600
    cluster.kubectl("delete", "configmap", "before")
    cluster.kubectl("create", "configmap", "after")
    cluster.follow(RUNBOOK, "restore", SNAPSHOT=snapshot)
    names = cluster.kubectl("get", "configmaps", "-oname").split()
    assert ("configmap/before" in names, "configmap/after" in names) == (True, False)
    cluster("verify", "--env", "lab")


def test_reset_asks_first_and_keeps_data(cluster):
    cluster.on("node2", "echo kept >/mnt/trainops/model")
    assert "add --yes" in cluster("reset", "--env", "lab", status=2).stderr
    cluster.shell("ansible-playbook -i inventory/lab playbooks/reset.yml", status=2)
    assert all(cluster.nodes().values())

    states.advance(cluster, RESET)
    assert cluster.on("node1", "pidof kube-apiserver kubelet || cat /mnt/trainops/model") == "kept"
    assert cluster.on("node1", "ls /var/lib/etcd-before-reset-*/member/snap/db")
    assert not KUBECONFIG.exists()


@pytest.mark.changes_hosts
def test_three_control_plane_nodes_survive_losing_one(lab):
    states.reach(lab, RESET)
    # The lab has no load balancer, so node1's own address is the endpoint.
    endpoint = {"trainops_control_plane_endpoint": "10.213.0.11"}
    lab(
        "bootstrap",
        "--env",
        lab.variant({"control_plane": ["node1", "node2", "node3"]}, **endpoint),
    )
    # A kubelet lists a static pod some time after it has started it.
    etcd = ("get", "pods", "-nkube-system", "-lcomponent=etcd", "-oname")
    wait_for(lambda: len(lab.kubectl(*etcd).split()) == 3)

    services.docker("kill", "node3")
    wait_for(
        lambda: lab.shell(
            "kubectl get node node3 || true", KUBECONFIG=KUBECONFIG, KUBECACHEDIR=lab.folder
        ).count("NotReady"),
        seconds=180,
    )
    groups = {"control_plane": ["node1", "node2", "node3"], "retired": ["node3"]}
    lab.follow(RUNBOOK, "retire", ENV=lab.variant(groups, **endpoint))
    assert lab.nodes() == {"node1": True, "node2": True}
    tls = [
        f"--{k}=/etc/kubernetes/pki/etcd/{v}"
        for k, v in (("cacert", "ca.crt"), ("cert", "peer.crt"), ("key", "peer.key"))
    ]
    members = lab.kubectl(
        "exec", "-nkube-system", "etcd-node1", "--", "etcdctl", *tls, "member", "list"
    )
    assert sorted(line.split(", ")[2] for line in members.splitlines()) == ["node1", "node2"]
