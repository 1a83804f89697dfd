"""The driver's and the firmware's installers."""

import grp
import pwd
import subprocess
import sys
from pathlib import Path

from .package import ASCEND, STATE, InstallError, Package, read, write, write_keys

ACCOUNT = "HwHiAiUser"
INSTALL_INFO = Path("/etc/ascend_install.info")
SWITCH = "/usr/local/bin/ascend-stand-in"
REBOOT_NEEDED = 2
# A host's /dev is empty at each boot.
UNIT = f"""[Unit]
Description=Stand-in for loading the Ascend driver
Before=ssh.service docker.service containerd.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={SWITCH} reboot

[Install]
WantedBy=multi-user.target
"""


def driver(package: Package, flags: dict[str, str]) -> int:
    if {"--upgrade", "--install-for-all"} <= flags.keys():
        raise InstallError("ERR_NO:0x0004;ERR_DES:--install-for-all cannot be used with --upgrade")
    try:
        pwd.getpwnam(ACCOUNT), grp.getgrnam(ACCOUNT)
    except KeyError:
        raise InstallError(
            f"ERR_NO:0x0091;ERR_DES:{ACCOUNT} not exists! Please add {ACCOUNT}"
        ) from None
    package.say(f"set username and usergroup, {ACCOUNT}:{ACCOUNT}")
    existed = (ASCEND / "driver/version.info").exists()
    done = _install(package, flags)
    package.place_programs()
    for folder in ("driver/lib64/common", "driver/lib64/driver"):
        (ASCEND / folder).mkdir(parents=True, exist_ok=True)
    if not existed:
        for_all = "yes" if "--install-for-all" in flags else "no"
        write_keys(INSTALL_INFO, {"Driver_Install_For_All": for_all})
    write(Path("/etc/systemd/system/ascend-stand-in.service"), UNIT)
    subprocess.run(["systemctl", "enable", "--quiet", "ascend-stand-in.service"], check=True)
    must_wait = existed or package.fault == "reboot"
    subprocess.run([SWITCH, "unload" if must_wait else "load"], check=True)
    if must_wait:
        package.say(f"{done} Reboot needed for installation/upgrade to take effect! ")
        return REBOOT_NEEDED
    package.say(f"{done} The new version takes effect immediately. ")
    return 0


def firmware(package: Package, flags: dict[str, str]) -> int:
    if not (ASCEND / "driver/version.info").exists() or (STATE / "inactive").exists():
        raise InstallError("no chip answers: the driver is not loaded")
    done = _install(package, flags)
    cards = len(list(Path("/dev").glob("davinci[0-9]*")))
    package.say(f"The firmware of [{cards}] chips are successfully upgraded.")
    package.say(
        f"{done} Reboot now or after driver installation for the installation/upgrade to take "
        "effect."
    )
    return REBOOT_NEEDED


def _install(package: Package, flags: dict[str, str]) -> str:
    """Install, and return the success message. Like the real ones, it skips no version."""
    name, info = package.kind.capitalize(), ASCEND / package.kind / "version.info"
    package.say("Do not power off or restart the system during the installation/upgrade", "WARNING")
    if "--upgrade" in flags and not read(info):
        raise InstallError(f"ERR_NO:0x0080;ERR_DES:{name} is not installed, upgrade failed")
    if any(STATE.glob("busy.*")):
        raise InstallError("The davinci nodes are occupied by some processes")
    if read(info) and "--quiet" not in flags:
        package.say(f"{name} package has been installed. Do you want to continue? [y/n]")
        if sys.stdin.readline().strip() != "y":
            raise InstallError("stop installation")
    package.say("upgradePercentage:100%")
    write_keys(info, {"Version": package.version, **package.about})
    own = {f"{name}_Install_Type": "full", f"{name}_Install_Path_Param": str(ASCEND)}
    write_keys(INSTALL_INFO, {"UserName": ACCOUNT, "UserGroup": ACCOUNT, **own})
    return f"{name} package {'upgraded' if '--upgrade' in flags else 'installed'} successfully!"
