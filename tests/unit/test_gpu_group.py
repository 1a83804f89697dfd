"""What the inventory's group `gpu` means for the pool, the playbooks and the pods."""

import json

import pytest

from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.pool import Pool
from trainops.provision.readiness import for_trainers

PLUGIN = {"source": "plugin.tar", "sha256": "0" * 64}


def cluster_of(folder, groups, **variables):
    children = {name: {"hosts": {f"{name}1": None}} for name in groups.split()}
    if "workers" in children:
        children["workers"] = children["gpu"]
    file = folder / "hosts.yml"
    file.write_text(json.dumps({"all": {"vars": variables, "children": children}}))
    return Cluster(load_environment(file))


@pytest.mark.parametrize(
    ("groups", "variables", "pool", "playbooks"),
    [
        ("own gpu", {}, ["own1", "gpu1"], []),
        ("own gpu", {"gpu_packages": []}, ["gpu1"], ["gpu.yml"]),
        ("gpu trainers", {}, ["trainers1", "gpu1"], ["npu.yml"]),
        ("gpu npu", {"gpu_packages": []}, ["npu1", "gpu1"], ["npu.yml", "gpu.yml"]),
        ("gpu npu", {"trainops_runner": "kubernetes"}, ["npu1"], ["npu.yml"]),
    ],
)
def test_the_name_alone_changes_no_host_and_never_the_first(
    tmp_path, groups, variables, pool, playbooks
):
    cluster = cluster_of(tmp_path, groups, **variables)
    assert (Pool(cluster.environment).hosts, for_trainers(cluster)) == (pool, playbooks)


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"gpu_packages": []}, ""),
        ({"gpu_device_plugin": PLUGIN}, "nvidia"),
        ({"gpu_device_plugin": PLUGIN, "trainops_gpu_runtime_class": "own"}, "own"),
    ],
)
def test_pods_get_the_runtime_class_where_gpu_yml_runs_the_plugin(tmp_path, variables, name):
    assert cluster_of(tmp_path, "gpu workers", **variables).gpu_runtime_class == name
