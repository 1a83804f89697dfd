"""A stock server becomes a one-node cluster with the defaults, trains, and outlives a reboot."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.kernel import disks, layout
from tests.kernel.control import Control
from tests.kernel.guest import boot, reboot
from tests.kernel.network import PATIENCE
from trainops.config.job import load_job
from trainops.images.lock import this_platform
from trainops.images.python_env import lock_for, python_for

FIT_A_LINE = """
    slope = 0.0
    for step in range(50):
        slope -= 0.01 * sum((slope * x - 3 * x) * x for x in range(5))
    profile = Path("/proc/self/attr/current").read_text().strip()
    save(text=json.dumps({"slope": round(slope, 3), "profile": profile}))
    """


@pytest.fixture(scope="module")
def cluster(network, nas, new_guest, tmp_path_factory):
    node = new_guest("node1", disks.STOCK, cpus=2, memory_mib=3072)
    control = Control(network, tmp_path_factory.mktemp("control"), control_plane=[node])
    control.make_bundle()
    boot(node)
    control.invoke("bootstrap")
    return SimpleNamespace(control=control, node=node)


def is_ready(cluster):
    """Whether the node is Ready, as its kubelet has reported since the latest boot."""
    fields = '{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}'
    said = cluster.control.kubectl("get", "node", cluster.node.name, f"--output=jsonpath={fields}")
    return said.split() == [cluster.node.run("cat /proc/sys/kernel/random/boot_id"), "True"]


def train(cluster, nas):
    """Deploy the job, check that its model is on the NFS server, and return the model."""
    job = script_job(cluster.control, FIT_A_LINE)
    # There is no route out where `deploy` runs, so the job's Python is cached from here.
    python_for(lock_for(load_job(job), this_platform()).platforms[this_platform()])
    run = json.loads(cluster.control.invoke("deploy", "--job", job, "--json"))
    assert run["state"] == "succeeded"
    model = Path(run["output_dir"], "model").read_text()
    assert nas.run(f"cat {layout.EXPORT}/runs/{run['id']}/output/model") == model
    return json.loads(model)


def test_the_node_is_ready_and_its_pods_are_in_systemd_scopes(cluster):
    wait_for(lambda: is_ready(cluster), PATIENCE)
    group = cluster.node.run("cat /proc/$(pidof kube-apiserver)/cgroup")
    assert group.startswith("0::/kubepods.slice/")
    assert Path(group).match("cri-containerd-*.scope")


def test_kube_proxy_serves_a_service(cluster):
    service = ("service", "kubernetes", "--output=jsonpath={.spec.clusterIP}")
    connect = f"timeout 20 bash -c ': </dev/tcp/{cluster.control.kubectl('get', *service)}/443'"
    wait_for(lambda: cluster.node.attempt(connect).returncode == 0, PATIENCE)
    assert cluster.node.run("sysctl --values net.ipv4.conf.all.route_localnet") == "1"


def test_a_job_trains_in_a_pod_that_apparmor_confines(cluster, nas):
    assert train(cluster, nas) == {"slope": 3, "profile": "cri-containerd.apparmor.d (enforce)"}


def test_the_node_is_ready_and_trains_again_after_a_reboot(cluster, nas):
    reboot(cluster.node)
    wait_for(lambda: is_ready(cluster), PATIENCE)
    assert train(cluster, nas)["slope"] == 3
