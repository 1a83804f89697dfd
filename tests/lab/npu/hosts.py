"""The life of an NPU host as a chain of known states, and ways to look at one."""

import json
import re

from tests.lab.states import BARE, State
from trainops.lab import layout

MANUAL = "operate/ascend-setup.md"
DRIVER_FAULT = "/var/lib/ascend-stand-in/installer.driver"
READDRESS = "--extra-vars=npu_allow_readdress=true"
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


def older(lab, **variables):
    return behind(lab, {"npu_installers": release("older"), **OLD_SUBNETS}, **variables)


def _install_without_rebooting(lab):
    lab.on("node3", f"echo reboot >{DRIVER_FAULT}")
    lab.on("node2", "echo '# A key of somebody else.' >>/home/ops/.ssh/authorized_keys")
    return lab("bootstrap", "--env", older(lab, npu_allow_reboot=False), status=1).stderr


def _reboot_and_finish(lab):
    said = play(lab, older(lab), "--tags=npu_driver,npu_software,npu_network")
    lab.on("node3", f"rm {DRIVER_FAULT}")
    return said


def _fail_to_upgrade(lab):
    lab.on("node1", f"echo fail >{DRIVER_FAULT}")
    env = behind(lab, OLD_SUBNETS, npu_allow_upgrade=True)
    said = play(lab, env, "--tags=npu_driver", status=2)
    lab.on("node1", f"rm {DRIVER_FAULT}")
    return said


def _upgrade(lab):
    lab.follow(MANUAL, "upgrade", ENV=behind(lab, OLD_SUBNETS))


def _readdress(lab):
    play(lab, "inventory/lab", "--tags=npu_network,registry_login", READDRESS)


AWAITING_REBOOT = State("npu-awaiting-reboot", BARE, _install_without_rebooting, is_saved=False)
OLDER = State("npu-older", AWAITING_REBOOT, _reboot_and_finish)
"""node1 and node2 have the older release and the old subnets."""
UPGRADE_FAILED = State("npu-upgrade-failed", OLDER, _fail_to_upgrade, is_saved=False)
UPGRADED = State("npu-upgraded", UPGRADE_FAILED, _upgrade)
READDRESSED = State("npu-readdressed", UPGRADED, _readdress)
"""As the lab's inventory says."""
