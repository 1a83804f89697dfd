"""What gpu.yml plans for a host, and what it refuses."""

import json
import subprocess
from pathlib import Path

import pytest

from trainops.compatibility.table import read_table
from trainops.errors import InputError, StageError
from trainops.lab import nvidia
from trainops.provision.gpu import catalog, state
from trainops.provision.gpu.refusals import make_plan
from trainops.provision.gpu.settings import GpuSettings
from trainops.provision.platforms import Platform

UBUNTU = Platform("ubuntu", "22.04", "amd64", "5.15.0-1")
ROCKY = Platform("rocky", "9.4", "amd64", "5.14.0-1")
OLD, NEW = "570.172.08", "580.65.06"
CARD = "{}:00.0 3D controller [0302]: NVIDIA Corporation GV100GL [Tesla V100 SXM2] [10de:1db5]\n"
CARDS = CARD.format(18) + CARD.format("2a") + "03:00.0 VGA [0300]: ASPEED [1a03:2000]\n"
SWITCH = "0000:07:00.0 0680: 10de:22a3\n"
TOOLKIT = "nvidia-container-toolkit_1.18.0-1_amd64.deb"


def driver(version, modules="nvidia-dkms-{}"):
    names = (modules, "nvidia-utils-{}")
    return [f"{name.format(version[:3])}_{version}-1_amd64.deb" for name in names]


def fabric(version):
    return [f"nvidia-fabricmanager-{version[:3]}_{version}-1_amd64.deb"]


@pytest.fixture
def host(tmp_path):
    def make(installed=(), is_ours=True, running="", status="hi", programs=(), keys=(), **raw):
        packages = catalog.recognise(settings(installed).gpu_packages, "")
        answers = {"status": 127, "text": "", "silent": {}, "kernel_log": "", "uptime": 1}
        if running:
            for key, value in {"driver": running, "model": "v100", **dict(keys)}.items():
                (tmp_path / key).write_text(value)
            smi, env = Path(nvidia.__file__).with_name("nvidia-smi"), {"NVIDIA_STAND_IN": tmp_path}
            asked = ([], ["--query-gpu=index,uuid,name,driver_version", "--format=csv"])
            done = (subprocess.run([smi, *words], env=env, capture_output=True) for words in asked)
            answers |= {"status": 0, "text": "\n\n".join(each.stdout.decode() for each in done)}
        receipt = json.dumps({"format": 1, "packages": [one.name for one in packages]})
        found = (*programs, *([state.PERSISTENCE] if installed else []))
        unit = dict.fromkeys(("is_active", "is_enabled"), bool(installed))
        return {
            "pci": CARDS,
            "packages": "".join(f"{one.name} 3:{one.version} {status} \n" for one in packages),
            "files": {state.RECEIPT: receipt if is_ours else ""},
            "programs": {name: name in found for name in state.PROGRAMS},
            "units": dict.fromkeys((state.PERSISTENCE, state.FABRIC_MANAGER), unit),
            "smi": answers | {"lacks_fabric_manager": False},
            "holders": [],
            **dict.fromkeys(("has_nouveau", "has_headers", "has_secure_boot"), False),
        } | raw

    return make


def settings(names, **given):
    switches = {"gpu_build_tools": True, "gpu_persistence": True, "gpu_modules_are_signed": False}
    switches |= {"gpu_allow_upgrade": False, "gpu_allow_reboot": False}
    files = [{"source": f"files/{name}", "sha256": "0" * 64} for name in names]
    return GpuSettings(gpu_packages=files, **switches | {f"gpu_{k}": v for k, v in given.items()})


def plan(raw, names, platform=UBUNTU, **given):
    return make_plan(settings(names, **given), state.State("g1", raw), platform, read_table())


def refusal(*arguments, **given):
    with pytest.raises(InputError) as caught:
        plan(*arguments, **given)
    return str(caught.value)


@pytest.mark.parametrize(
    ("file", "name", "version", "kind"),
    [
        ("libcuda1_535.309.01-0+deb12u1_amd64.deb", "libcuda1", "535.309.01-0+deb12u1", "driver"),
        ("nvidia-open_3%3a580.65.06-1_all (1).deb", "nvidia-open", "580.65.06-1", "driver"),
        ("kmod-nvidia-dkms-580.1-1.el9.noarch.rpm", "kmod-nvidia-dkms", "580.1-1.el9", "driver"),
        ("libnvidia-container1-1-1.x86_64.rpm", "libnvidia-container1", "1-1", "container toolkit"),
        ("libnvidia-nscq-580_580.1-1_arm64.deb", "libnvidia-nscq-580", "580.1-1", "fabric manager"),
        ("dkms-3.2.1-1.el9.noarch.rpm", "dkms", "3.2.1-1.el9", "dependency"),
    ],
)
def test_a_package_is_known_by_its_files_name(file, name, version, kind):
    (found,) = catalog.recognise(settings([file]).gpu_packages, "g1")
    assert (found.name, found.version, found.kind) == (name, version, kind)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["NVIDIA-Linux-x86_64-580.65.06.run"], "takes only packages"),
        (["nvidia-driver-local-repo-ubuntu2204-580.65.06_1.0-1_amd64.deb"], "is a repository"),
        (["driver.deb"], "is not named as a package is"),
        ([name.replace("amd64", "arm64") for name in driver(NEW)], "no driver in .deb files"),
        (driver(OLD) + driver(NEW), "Take them from one release"),
        ([TOOLKIT, TOOLKIT.replace("18", "17")], "has both"),
        ([TOOLKIT], "has no driver"),
        (driver("590.48.01"), "Tesla V100 SXM2 needs driver 580 or earlier"),
        (driver(NEW, "nvidia-dkms-{}-open"), "needs the proprietary kernel modules"),
    ],
)
def test_a_list_that_cannot_work_is_refused(host, names, cause):
    assert cause in refusal(host(), names)


def test_a_bare_host_gets_all_but_the_fabric_manager_and_a_finished_one_nothing(host):
    names = [*driver(NEW), TOOLKIT]
    first = plan(host(), names + fabric(NEW)).for_roles()
    assert first["apt_holds"] == ["nvidia-container-toolkit", "nvidia-dkms-580", "nvidia-utils-580"]
    assert (len(first["packages"]), first["idle_services"]) == (3, ["nvidia-persistenced"])
    assert first["is_disruptive"] is first["will_reboot"] is False
    second = plan(host(names, running=NEW), names + fabric(NEW)).for_roles()
    assert second["packages"] == second["apt_holds"] == second["idle_services"] == []
    assert second["is_well"]
    assert len(plan(host(names, status="iF"), names).due) == 3


def test_nvswitches_need_the_fabric_manager_of_the_drivers_version(host):
    raw = host(pci=CARDS + SWITCH)
    assert "would have no fabric manager" in refusal(raw, driver(NEW))
    assert f"would have fabric manager {OLD}" in refusal(raw, driver(NEW) + fabric(OLD))
    assert (
        "nvidia-fabricmanager" in plan(raw, driver(NEW) + fabric(NEW)).for_roles()["idle_services"]
    )
    assert len(plan(raw, driver(NEW) + fabric(NEW), fabric_manager=False).due) == 2
    assert len(plan(host(), driver(NEW) + fabric(NEW), fabric_manager=True).due) == 3


def test_nouveau_means_a_reboot_and_a_new_initramfs(host):
    bare = plan(host(has_nouveau=True, programs=["dracut"]), driver(NEW))
    assert bare.warnings[0].problem == "will need a reboot for its new driver"
    assert bare.for_roles()["rebuild_initramfs"] == ["dracut", "--force"]
    installed = plan(host(driver(NEW), has_nouveau=True), driver(NEW))
    assert installed.state.awaiting_reboot == ["driver"]
    with pytest.raises(StageError, match="set gpu_allow_reboot: true"):
        installed.refuse_unallowed_reboot()


def test_only_modules_that_are_built_need_headers_and_a_key(host):
    raw = host(has_secure_boot=True)
    assert "has Secure Boot on" in refusal(raw, driver(NEW))
    assert plan(raw, driver(NEW), modules_are_signed=True).due
    assert "no headers for its kernel 5.15.0-1" in refusal(host(), driver(NEW), build_tools=False)
    signed = ["linux-modules-nvidia-580-5.15.0-1-generic_5.15.0-1.1_amd64.deb", driver(NEW)[1]]
    assert plan(raw, signed, build_tools=False).listed_driver == NEW


@pytest.mark.parametrize("by_run_file", [True, False])
def test_a_driver_that_we_did_not_install_is_never_changed(host, by_run_file):
    if by_run_file:
        raw, name = host(running=OLD, programs=[state.RUN_FILE_SIGN]), "from a .run file"
    else:
        raw, name = host(driver(OLD), False, OLD, status="ii"), "(nvidia-dkms-570)"
    assert f"has a driver {OLD} {name}" in refusal(raw, driver(NEW), allow_upgrade=True)
    for names in ([TOOLKIT], [TOOLKIT, *driver(OLD, "nvidia-kernel-dkms")]):
        made = plan(raw, names)
        roles = made.for_roles()
        assert roles["apt_holds"] == [one.name for one in made.due] == ["nvidia-container-toolkit"]
        assert roles["manages_driver"] is roles["has_persistence"] is False
        assert len(made.warnings) == (len(names) > 1)


def test_an_upgrade_needs_leave_and_idle_cards_and_removes_only_our_old_driver(host):
    old = [*driver(OLD), TOOLKIT]
    raw = host(old, running=OLD)
    raw["packages"] += "nvidia-settings 510.47-1 ii \n"
    assert f"would replace driver {OLD} with {NEW}" in refusal(raw, driver(NEW))
    made = plan(raw, driver(NEW), allow_upgrade=True)
    assert (made.replaced, made.will_reboot) == (["nvidia-dkms-570", "nvidia-utils-570"], True)
    newer_toolkit = [TOOLKIT.replace("18", "19")]
    assert "replace container toolkit 1.18.0-1 with 1.19.0-1" in refusal(raw, newer_toolkit)
    assert not plan(raw, newer_toolkit, allow_upgrade=True).will_reboot
    busy = host(old, running=OLD, keys={"busy.1": "77"})
    assert "in use: card 1 by process 77" in refusal(busy, driver(NEW), allow_upgrade=True)
    assert plan(busy, old).due == []


def test_a_host_that_still_runs_the_old_driver_is_not_rebooted_under_a_process(host):
    raw = host(driver(NEW), running=OLD, keys={"error": "mismatch"}, holders=[77])
    assert plan(raw, driver(NEW)).state.awaiting_reboot == ["driver"]
    assert "a card by process 77" in refusal(raw, driver(NEW), allow_reboot=True)


def test_dnf_keeps_what_the_site_excludes(host):
    config = "[main]\nexclude=kernel*,\n  podman\n[local]\nexclude=other\n"
    raw = host(files={"/etc/yum.conf": config})
    roles = plan(raw, [f"nvidia-driver-{NEW}-1.el9.x86_64.rpm"], ROCKY).for_roles()
    assert roles["dnf_config"] == "/etc/yum.conf"
    assert (roles["dnf_excludes"], roles["apt_holds"]) == (
        ["kernel*", "podman", "nvidia-driver"],
        [],
    )


def test_what_else_is_wrong_with_a_host_is_named(host):
    assert "has no NVIDIA card" in refusal(host(pci=SWITCH), driver(NEW))
    assert "is damaged" in refusal(host(files={state.RECEIPT: "[]"}), driver(NEW))
    plugin = {"source": "plugin.tar", "sha256": "0" * 64}
    assert "has no container toolkit" in refusal(host(), driver(NEW), device_plugin=plugin)
    lost = plan(host(driver(NEW), running=NEW, keys={"cards": "1"}), driver(NEW))
    assert lost.state.health_findings[0].problem == "the driver sees 1 of 2 cards"
