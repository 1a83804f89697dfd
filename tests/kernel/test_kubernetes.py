"""Stock servers become a cluster with the defaults, train over NFS, and outlive a reboot."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.kernel import disks, layout
from tests.kernel.control import STORAGE, Control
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
    if me == "worker-0":
        time.sleep(70)  # Longer than a replica may be silent.
        save(text=json.dumps({"slope": round(slope, 3), "profile": profile, "user": os.getuid()}))
    """


@pytest.fixture(scope="module")
def cluster(network, nas, new_guest, tmp_path_factory):
    node = new_guest("node1", disks.STOCK, cpus=2, memory_mib=3072)
    worker = new_guest("node2", disks.STOCK, memory_mib=1536)
    folder = tmp_path_factory.mktemp("control")
    control = Control(network, folder, control_plane=[node], workers=[worker])
    # As `prod` has it, and with a node that mounts another version.
    settings = "trainops_non_root: true\nkubernetes_schedule_on_control_plane: true"
    version = "base_storage_options: defaults,_netdev,nofail,vers=3"
    control.write("guests", {"group_vars/all/z.yml": settings, "host_vars/node2.yml": version})
    control.make_bundle()
    boot(node, worker)
    control.invoke("bootstrap")
    return SimpleNamespace(control=control, node=node, worker=worker)


def is_ready(cluster):
    """Whether the node is Ready, as its kubelet has reported since the latest boot."""
    fields = '{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}'
    said = cluster.control.kubectl("get", "node", cluster.node.name, f"--output=jsonpath={fields}")
    return said.split() == [cluster.node.run("cat /proc/sys/kernel/random/boot_id"), "True"]


def prepared(cluster, script, **keys):
    job = script_job(cluster.control, script, **keys)
    # There is no route out where `deploy` runs, so the job's Python is cached from here.
    python_for(lock_for(load_job(job), this_platform()).platforms[this_platform()])
    return job


def train(cluster, nas):
    """Deploy the job, check that its model is on the NFS server, and return the model."""
    job = prepared(cluster, FIT_A_LINE, replicas={"chief": 1, "worker": 1})
    run = json.loads(cluster.control.invoke("deploy", "--job", job, "--json"))
    assert run["attempts"] == 1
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
    profile = "cri-containerd.apparmor.d (enforce)"
    assert train(cluster, nas) == {"slope": 3, "profile": profile, "user": 65534}


def test_its_replicas_were_on_nodes_with_different_versions_of_nfs(cluster):
    pods = ("get", "pods", "-ntrainops", "--selector=trainops/run")
    nodes = cluster.control.kubectl(*pods, "--output=jsonpath={.items[*].spec.nodeName}")
    assert sorted(nodes.split()) == ["node1", "node2"]
    assert "vers=4.2" in cluster.node.run(f"findmnt {STORAGE}")
    assert "vers=3" in cluster.worker.run(f"findmnt {STORAGE}")


def test_a_pod_that_the_kernel_kills_whole_is_out_of_memory_and_not_retried(cluster):
    script = "print(Path('/sys/fs/cgroup/memory.oom.group').read_text()); b'x' * (1 << 30)"
    job = prepared(cluster, script, resources={"memory": "150Mi"}, retries=2)
    run = json.loads(cluster.control.invoke("deploy", "--job", job, "--json", status=1))
    assert (run["reason_code"], run["attempts"]) == ("out_of_memory", 1)
    assert run["last_lines"][0] == "1"


def test_the_kubelet_starts_after_the_mount(cluster):
    assert "mnt-trainops.mount" in cluster.node.run("systemctl show --property=After kubelet")


def test_the_node_is_ready_and_trains_again_after_a_reboot(cluster, nas):
    reboot(cluster.node)
    wait_for(lambda: is_ready(cluster), PATIENCE)
    assert train(cluster, nas)["slope"] == 3
