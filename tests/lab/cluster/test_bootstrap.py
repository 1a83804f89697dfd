import hashlib
import json

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from trainops.lab import credentials, layout, sandbox, services


def test_a_restarted_host_returns_unaided(cluster):
    started = "systemctl show --value --property=ActiveEnterTimestampMonotonic kubelet"
    earlier = cluster.on("node1", started)
    services.docker("restart", "node1", "node2")

    def passes():
        return cluster.start("verify", "--env", "lab").wait() == 0

    wait_for(passes, seconds=400)
    assert cluster.on("node1", started) != earlier


def test_verify_names_what_is_broken_and_bootstrap_fixes_it(cluster):
    cluster.on("node2", "systemctl stop trainops-pod-routes; ip route flush proto 117")
    cluster.on("node2", "umount /mnt/trainops")
    cluster.on("node3", "systemctl disable kubelet")
    said = str(cluster.json("verify", "--env", "lab", status=1)["findings"])
    for problem in ("reach one on node2", "nothing is mounted", "node2 does not see", "at boot"):
        assert problem in said
    changes = cluster.json("bootstrap", "--env", "lab")["changes"]
    assert {change["host"] for change in changes} == {"node2", "node3"}
    cluster("verify", "--env", "lab")


def test_verify_waits_for_dns_that_is_starting_and_names_dns_that_is_gone(cluster):
    def scale(count):
        cluster.kubectl("scale", "-nkube-system", "deployment/coredns", f"--replicas={count}")

    verify = ("verify", "--env", "lab", "--only", "resolve")
    cluster.undo.callback(scale, 2)
    scale(0)
    cluster.kubectl("wait", "-nkube-system", "--for=delete", "pods", "--selector=k8s-app=kube-dns")
    assert "DNS does not answer" in cluster(*verify, status=1).stderr

    with cluster.start(*verify) as waiting:
        probes = ("get", "pods", "--all-namespaces", "--selector=probe")
        wait_for(lambda: cluster.kubectl(*probes).count("Running") == len(layout.HOSTS))
        scale(2)
        said = waiting.communicate()
    assert waiting.returncode == 0, said


def test_a_setting_that_stops_docker_is_rolled_back(cluster):
    config = cluster.on("node2", "cat /etc/docker/daemon.json")
    clash = cluster.variant(docker_config={"hosts": ["unix:///run/other.sock"]})
    said = cluster("bootstrap", "--env", clash, "--limit", "node2", "--tags", "docker", status=1)
    assert "The old file is back, and docker is running again" in said.stderr
    assert cluster.on("node2", "docker info >/dev/null; cat /etc/docker/daemon.json") == config


def test_a_setting_that_stops_containerds_cri_is_rolled_back(cluster):
    config = cluster.on("node2", "cat /etc/containerd/config.toml")
    cri = {"io.containerd.grpc.v1.cri": {"containerd": {"default_runtime_name": "absent"}}}
    faulty = cluster.variant(containerd_config={"plugins": cri})
    said = cluster(
        "bootstrap", "--env", faulty, "--limit", "node2", "--tags", "containerd", status=1
    )
    for text in ("(CRI) does not answer", "default_runtime_name", "The old file is back"):
        assert text in said.stderr
    assert cluster.on("node2", "cat /etc/containerd/config.toml") == config
    assert cluster.on("node2", "ctr plugins ls id==cri").split()[-1] == "ok"


def test_what_the_hosts_came_with_is_kept_and_used(cluster):
    for host in layout.HOSTS:
        assert cluster.on(host, "systemctl is-active systemd-timesyncd") == "active"
    assert cluster.on("node2", "dpkg -S /usr/bin/containerd").startswith("containerd.io:")
    assert "mirror.site.invalid" in cluster.on("node2", "docker info")
    # Only the mirror that its containerd had can serve this name.
    image = "--image=images.site.invalid/lab/busybox:stable"
    cluster.undo.callback(cluster.kubectl, "delete", "pod", "mirrored", "--now")
    cluster.kubectl("run", "mirrored", image, '--overrides={"spec": {"nodeName": "node2"}}')
    pulled = ("get", "events", "--field-selector=involvedObject.name=mirrored,reason=Pulled")
    wait_for(lambda: "Successfully pulled" in cluster.kubectl(*pulled))


@pytest.mark.parametrize(
    "upset",
    [
        "systemctl restart systemd-networkd",
        "networkctl reconfigure eth0",
        "ip link set eth0 down; ip link set eth0 up",
        "iptables -F FORWARD; iptables -t nat -F POSTROUTING; ufw disable; ufw --force enable",
    ],
)
def test_pods_keep_their_routes_and_rules(cluster, upset):
    look = "ip route show proto 117; iptables-save | grep -E '(FORWARD|POSTROUTING) .*214.0.0/16'"
    before = set(cluster.on("node3", look).splitlines())
    assert any("via 10.213.0.12" in line for line in before)
    cluster.on("node3", f"{upset}; sleep 2")
    wait_for(lambda: before <= set(cluster.on("node3", f"{look} || true").splitlines()), seconds=20)


@pytest.mark.changes_hosts
def test_dockers_first_change_of_settings_ends_no_container_of_the_sites(cluster):
    assert "live-restore" not in cluster.on("node2", "cat /etc/docker/daemon.json")
    cluster.on(
        "node2", f"docker run -d --name theirs {layout.REGISTRY}/lab/busybox:stable sleep 999"
    )
    pid = "docker inspect --format '{{.State.Pid}}' theirs"
    before = cluster.on("node2", pid)
    env = cluster.variant(trainops_registry_mirrors={"docker.io": "https://ours.invalid"})
    cluster("bootstrap", "--env", env, "--limit", "node2", "--tags", "docker")
    assert cluster.on("node2", pid) == before
    mirrors = json.loads(cluster.on("node2", "cat /etc/docker/daemon.json"))["registry-mirrors"]
    assert mirrors == ["https://mirror.site.invalid", "https://ours.invalid"]


def test_timesyncd_gets_the_sites_servers_and_loses_them_again(cluster):
    words = ("bootstrap", "--limit", "node1", "--tags", "base", "--env")
    servers = "timedatectl show-timesync --value --property=SystemNTPServers"
    cluster(*words, cluster.variant(base_time_servers=[layout.GATEWAY, "10.213.0.12"]))
    assert cluster.on("node1", servers) == f"{layout.GATEWAY} 10.213.0.12"
    cluster(*words, "lab")
    assert cluster.on("node1", servers) == ""


def test_a_wrong_registry_password_is_named(cluster):
    wrong = cluster.variant(trainops_registry_password="not-the-password")
    said = cluster("bootstrap", "--env", wrong, "--tags", "registry_login", status=1).stderr
    assert "refused the password of ops" in said
    assert "not-the-password" not in said


def test_what_a_cluster_was_made_with_cannot_be_changed(cluster):
    other = cluster.variant(trainops_pod_cidr="10.212.0.0/16")
    assert "was made with pod_cidr 10.214" in cluster("bootstrap", "--env", other, status=2).stderr


def test_a_manifest_is_applied_once_and_only_with_its_checksum(cluster):
    metadata = {"name": "plugin", "namespace": "default"}
    file = cluster.folder / "plugin.json"
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
    pinned = {"source": str(file), "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    words = (
        "bootstrap",
        "--tags",
        "addons",
        "--env",
        cluster.variant(trainops_addon_manifests=[pinned]),
    )
    cluster.undo.callback(cluster.kubectl, "delete", "configmap", "plugin", "--ignore-not-found")
    assert [len(cluster.json(*words)["changes"]) for _ in range(2)] == [1, 0]
    file.write_text("changed")
    assert "has the checksum" in cluster(*words, status=2).stderr


@pytest.mark.changes_hosts
def test_a_host_can_be_the_registry(cluster):
    own = cluster.variant(
        {"control_plane": ["node1"], "workers": ["node2", "node3"], "registry": ["node2"]},
        trainops_registry="10.213.0.12:5443/team",
        registry_certificate=f"{credentials.FOLDER}/server.crt",
        registry_key=f"{credentials.FOLDER}/server.key",
    )
    cluster("bundle", "--env", own)
    words = ("bootstrap", "--env", own, "--tags", "registry,registry_login")
    cluster(*words)
    assert cluster.json(*words)["changes"] == []
    ours, theirs = "10.213.0.1:5000/lab/busybox:stable", "10.213.0.12:5443/team/busybox:stable"
    cluster.on("node1", f"docker pull {ours}; docker tag {ours} {theirs}; docker push {theirs}")
    assert "Downloaded newer image" in cluster.on("node3", f"docker pull {theirs}")


@pytest.mark.changes_hosts
def test_a_registry_on_plain_http_serves_a_deploy(cluster):
    config, host = json.loads((layout.STATE / "registry.yml").read_text()), f"{layout.GATEWAY}:5080"
    (file := layout.STATE / "plain.yml").write_text(json.dumps(config | {"http": {"addr": host}}))
    sandbox.start_daemon("plain", ["docker-registry", "serve", file], {})
    cluster.undo.callback(sandbox.stop_daemon, "plain")
    wait_for(lambda: services.is_listening(layout.GATEWAY, 5080))
    env = cluster.variant(trainops_registry=f"http://{host}/plain", trainops_registry_ca="")
    job = script_job(cluster, "save()", base_image=f"{host}/lab/debian:12")

    run = cluster.json("deploy", "--env", env, "--job", job)

    assert (run["state"], run["image"].partition("/")[0]) == ("succeeded", host)
    assert "Status: " in cluster.on("node2", f"docker pull {host}/lab/busybox:stable")
