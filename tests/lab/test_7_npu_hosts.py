"""playbooks/npu.yml, on stand-ins for the cards and installers. Each test goes on from the last,
and the last leaves three healthy 910 hosts, with no cluster.
"""

import hashlib
import json
import re

from tests.lab.conftest import KUBECONFIG
from trainops.lab import hosts, layout, services

MANUAL = "operate/ascend-setup.md"
EVERYTHING = (
    "dpkg-query --show | md5sum; find /etc /home/ops/.ssh /usr/local -type f | xargs md5sum"
)
OLD_SUBNETS = {
    "npu_subnets": [f"10.212.{n}.0/24" for n in range(110, 114)],
    "npu_gateways": [f"10.212.{n}.1" for n in range(110, 114)],
}
NO_CLUSTER_OR_REGISTRY = {
    "trainops_runner": "hosts",
    **{f"trainops_registry{part}": "" for part in ("", "_username", "_password", "_ca")},
}


def release(name, *kinds):
    listed = json.loads((layout.cache() / "ascend" / f"{name}.json").read_text())
    return [file for file in listed if re.search("|".join(kinds), file["source"])]


def with_hosts(lab, own, groups=None, **variables):
    """A variant of the lab, with variables for single hosts."""
    folder = lab.variant(groups, **variables)
    for host, values in own.items():
        (folder / f"host_vars/{host}.yml").write_text(json.dumps(values))
    return folder


def behind(lab, lagging, **variables):
    """Only a group npu, in which node1 and node2 are behind the lab's own inventory."""
    own = dict.fromkeys(("node1", "node2"), lagging)
    return with_hosts(lab, own, {"npu": layout.HOSTS}, **NO_CLUSTER_OR_REGISTRY, **variables)


def play(lab, env, *options, status=0):
    said = lab.shell(f"ansible-playbook -i {env} playbooks/npu.yml {' '.join(options)}", status)
    return " ".join(said.split())


def runs(lab, host):
    """The time, kind, version and exit status of each installer that has run there."""
    lines = lab.on(host, "cat /var/log/ascend_seclog/operation.log 2>/dev/null || true")
    return [(float(w[0]), w[1], w[2], int(w[-1])) for w in map(str.split, lines.splitlines())]


def kinds(lab, host):
    return [kind for _, kind, _, _ in runs(lab, host)]


def boots(lab):
    return [lab.on(host, "cat /proc/sys/kernel/random/boot_id") for host in layout.HOSTS]


def address(lab, host, card):
    return lab.on(host, f"/usr/local/Ascend/driver/tools/hccn_tool -i {card} -ip -g").split()[0]


def make_bare(lab):
    hosts.close_connections()
    services.docker("rm", "--force", "--volumes", *layout.HOSTS)
    KUBECONFIG.unlink(missing_ok=True)
    lab("lab.up")


def test_nodes_with_910b_and_310p_cards_get_their_drivers_labels_and_the_device_plugin(lab):
    groups = {"control_plane": ["node1"], "workers": ["node2"], "npu": ["node1", "node2"]}
    if not KUBECONFIG.exists():
        make_bare(lab)
        lab("bootstrap", "--env", lab.variant(groups))
    made_with = json.loads(lab.on("node1", "cat /etc/trainops/member.json"))
    lab.on("node1", "ascend-stand-in chip=910b")
    lab.on("node2", "ascend-stand-in chip=310p cards=2")
    manifest = lab.folder / "plugin.json"
    metadata = {"name": "device-plugin", "namespace": "default"}
    manifest.write_text(json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
    checksum = hashlib.sha256(manifest.read_bytes()).hexdigest()
    env = lab.variant(
        groups,
        trainops_control_plane_endpoint=made_with["endpoint"],
        npu_installers=release("current", "driver", "runtime"),
        npu_subnets=["10.212.100.0/24"],
        npu_gateways=[],
        npu_python_version="",
        npu_device_plugin={"source": str(manifest), "sha256": checksum},
    )
    said = lab("verify", "--env", env, "--only", "test_npu or forwarded").stderr
    assert "npu.yml has not prepared node2. Run `invoke bootstrap --npu`." in said

    play(lab, env, "--skip-tags=trainer,docker,registry_login,open_mpi")
    for selector, node in (
        ("accelerator=huawei-Ascend910,accelerator-type=module-910b-8", "node1"),
        ("accelerator=huawei-Ascend310P,workerselector=dls-worker-node", "node2"),
    ):
        assert lab.kubectl("get", "nodes", f"--selector={selector}", "-oname") == f"node/{node}"
    assert lab.kubectl("get", "configmap", "device-plugin", "-oname") == "configmap/device-plugin"
    assert "ascend-docker-runtime" in lab.on("node2", "containerd config dump")
    assert address(lab, "node1", 7) == "ipaddr:10.212.100.17"
    assert "310P" in lab.on("node2", "test ! -e /etc/hccn.conf; npu-smi info")


def test_check_mode_on_bare_hosts_shows_the_work_and_does_none(lab):
    make_bare(lab)
    state = lab.on("node2", EVERYTHING)
    said = play(lab, "inventory/lab", "--check", "--diff", "--limit=node2")
    assert "install driver 23.0.7 install firmware 7.1.0.11.220" in said
    assert "hccn_tool -i 4 -ip -s address 10.212.100.13" in said
    assert lab.on("node2", EVERYTHING) == state


def test_a_wrong_checksum_or_version_is_refused_before_any_host_is_touched(lab):
    state = lab.on("node1", EVERYTHING)
    damaged = [file | {"sha256": "0" * 64} for file in release("current", "driver")]
    mixed = release("current", "driver") + release("older", "firmware")
    for listed, cause in (
        (damaged, f"and the inventory says {'0' * 64}"),
        (mixed, "node2: driver 23.0.7 takes firmware 7.0.0 to 7.1.99, not 6.4.0.4.220"),
    ):
        env = with_hosts(lab, {"node2": {"npu_installers": listed}})
        assert cause in play(lab, env, status=2)
    assert lab.on("node1", EVERYTHING) == state


def test_a_first_install_is_driver_then_firmware_and_reboots_nothing_unasked(lab):
    lab.on("node3", "echo reboot >/var/lib/ascend-stand-in/installer.driver")
    lab.on("node2", "echo '# A key of somebody else.' >>/home/ops/.ssh/authorized_keys")
    before = boots(lab)
    env = behind(lab, {"npu_installers": release("older"), **OLD_SUBNETS}, npu_allow_reboot=False)
    said = lab("bootstrap", "--env", env, status=1).stderr
    assert "node1: needs a reboot for its new firmware" in said
    assert boots(lab) == before
    assert [run[1::2] for run in runs(lab, "node2")] == [("driver", 0), ("firmware", 2)]
    # Its driver is not running yet, so its firmware has to wait.
    assert [run[1::2] for run in runs(lab, "node3")] == [("driver", 2)]
    assert "somebody else" in lab.on("node2", "cat /home/ops/.ssh/authorized_keys")
    # These share the connections that the playbook opened before the user was in the groups.
    lab("verify", "--env", env, "--npu", "--only", "test_trainers or (open and not node3)")


def test_an_allowed_reboot_restarts_each_host_and_the_rest_follows(lab):
    before = boots(lab)
    env = behind(lab, {"npu_installers": release("older"), **OLD_SUBNETS})
    said = play(lab, env, "--tags=npu_driver,npu_software,npu_network")
    assert re.findall(r"Reboot\] \*+ changed: \[(\w+)", said) == [*layout.HOSTS, "node3"]
    assert set(boots(lab)).isdisjoint(before)
    everything = ["driver", "firmware", "toolkit", "kernels", "tfplugin", "docker-runtime"]
    assert [kinds(lab, host) for host in layout.HOSTS] == [everything] * 3
    lab.on("node3", "rm /var/lib/ascend-stand-in/installer.driver")


def test_neither_an_upgrade_nor_a_new_address_comes_unasked(lab):
    said = play(lab, "inventory/lab", status=2)
    assert "node1: npu_installers would replace firmware 6.4.0.4.220 with 7.1.0.11.220" in said
    assert "card 0's address from 10.212.110.10 to 10.212.100.10" in said
    assert len(runs(lab, "node1")) == 6
    assert address(lab, "node1", 0) == "ipaddr:10.212.110.10"


def test_busy_cards_on_a_later_host_stop_an_upgrade_before_it_starts(lab):
    lab.on("node2", "ascend-stand-in busy.5=4242")
    said = play(lab, behind(lab, OLD_SUBNETS, npu_allow_upgrade=True), status=2)
    lab.on("node2", "ascend-stand-in clear")
    assert "node2: cannot be changed while its cards are in use: card 5 by process 4242" in said
    assert len(runs(lab, "node1")) == 6


def test_an_upgrade_stops_at_the_first_failure(lab):
    lab.on("node1", "echo fail >/var/lib/ascend-stand-in/installer.driver")
    env = behind(lab, OLD_SUBNETS, npu_allow_upgrade=True)
    said = play(lab, env, "--tags=npu_driver", status=2)
    lab.on("node1", "rm /var/lib/ascend-stand-in/installer.driver")
    assert re.search(r"node1: Ascend-hdk-910-npu-driver\S+ the installer failed with exit 1", said)
    assert [run[1::2] for run in runs(lab, "node1")[6:]] == [("firmware", 2), ("driver", 1)]
    assert len(runs(lab, "node2")) == 6


def test_an_upgrade_is_firmware_then_driver_and_one_host_at_a_time(lab):
    before = boots(lab)
    lab.follow(MANUAL, "upgrade", ENV=behind(lab, OLD_SUBNETS))
    first, second = runs(lab, "node1")[8:], runs(lab, "node2")[6:]
    rest = ["driver", "toolkit", "kernels", "tfplugin", "docker-runtime"]
    assert [run[1] for run in first] == rest
    assert [run[1] for run in second] == ["firmware", *rest]
    assert first[-1][0] < second[0][0]
    assert [old != new for old, new in zip(before, boots(lab), strict=True)] == [True, True, False]


def test_addresses_change_one_host_at_a_time_and_stop_at_the_first_failure(lab):
    options = ("--tags=npu_network", "--extra-vars=npu_allow_readdress=true")
    # hccn_tool can read the cards, and cannot save.
    lab.on("node1", "mv /etc/hccn.conf /etc/hccn.kept; mkdir /etc/hccn.conf")
    said = play(lab, "inventory/lab", *options, status=2)
    lab.on("node1", "rmdir /etc/hccn.conf; mv /etc/hccn.kept /etc/hccn.conf")
    assert "hccn_tool -i 0 -ip -s address 10.212.100.10 netmask 255.255.255.0 failed" in said
    assert address(lab, "node2", 0) == "ipaddr:10.212.110.12"

    play(lab, "inventory/lab", "--tags=npu_network,registry_login", options[1])
    assert address(lab, "node2", 0) == "ipaddr:10.212.100.12"


def test_a_second_run_changes_nothing(lab):
    said = play(lab, "inventory/lab")
    assert re.findall(r"node\d : ok=\d+ changed=(\d+)", said) == ["0"] * 3


def test_verify_names_what_is_broken_and_then_passes(lab):
    lab.on("node2", "ascend-stand-in health.3=Alarm link.6=down address.1=10.212.101.99")
    words = ("verify", "--env", "lab", "--npu", "--only", "test_npu and node2")
    said = str(lab.json(*words, status=1)["findings"])
    lab.on("node2", "ascend-stand-in clear address.1=10.212.101.12")
    for problem in ("3 (Alarm)", "down on card 6", "card 1 has the address 10.212.101.99"):
        assert problem in said
    assert "All 30 checks" in lab.follow(MANUAL, "verify")
