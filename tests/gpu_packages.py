"""Real .deb packages with NVIDIA's names, built around stand-ins."""

import subprocess
from pathlib import Path

from trainops.config.checksums import sha256
from trainops.lab import nvidia

DEPENDENCY = "libpciaccess0"
"""A package of Debian's that the driver needs, and a bare host lacks."""
RUNTIME_LOG = "/var/log/nvidia-container-runtime.log"
# As with the real one, the first call loads the module, which stays until the next boot.
SMI = """#!/bin/sh
[ -e /run/nvidia-loaded ] || echo {version} >/run/nvidia-loaded
if [ "$(cat /run/nvidia-loaded)" != {version} ]; then
  echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18
fi
exec /usr/lib/nvidia-stand-in/nvidia-smi "$@"
"""
DAEMON = '#!/bin/sh\nnvidia-smi -L >/dev/null || exit\necho "$@" >/run/{name}\nsleep inf &\n'
UNIT = "[Service]\nType=forking\nExecStart={command}\n[Install]\nWantedBy=multi-user.target\n"
LSPCI = """#!/bin/sh
for bus in 18 2a; do
  echo "$bus:00.0 3D controller [0302]: NVIDIA Corporation GH100 [H100 SXM5 80GB] [10de:2330]"
done
"""
NVSWITCH = "echo '07:00.0 Bridge [0680]: NVIDIA Corporation GH100 [H100 NVSwitch] [10de:22a3]'\n"


def deb(folder, name, version, files=None, control=""):
    root, file = folder / "build" / name, folder / f"{name}_{version}-1_amd64.deb"
    fields = f"Package: {name}\nVersion: {version}-1\nArchitecture: amd64\nMaintainer: nobody\n"
    files = {"DEBIAN/control": f"{fields}{control}Description: a stand-in\n", **(files or {})}
    for path, text in files.items():
        (root / path).parent.mkdir(0o755, parents=True, exist_ok=True)
        (root / path).write_text(text)
        (root / path).chmod(0o755 if text.startswith("#!") else 0o644)
    subprocess.run(["dpkg-deb", "-Znone", "--build", root, file], check=True, capture_output=True)
    return pinned(file)


def pinned(file):
    return {"source": str(file), "sha256": sha256(file)}


def driver(folder, version):
    """The driver and the fabric manager. As on Ubuntu, the branch is in their names."""
    branch = version.partition(".")[0]

    def of_branch(name, files=None, control=""):
        only_one = f"Provides: {name}\nConflicts: {name}\n"
        return deb(folder, f"{name}-{branch}", version, files, only_one + control)

    state = "/var/lib/nvidia-stand-in"
    utils = {
        "usr/bin/nvidia-smi": SMI.format(version=version),
        "usr/lib/nvidia-stand-in/nvidia-smi": Path(nvidia.__file__)
        .with_name("nvidia-smi")
        .read_text(),
        "usr/bin/nvidia-persistenced": DAEMON.format(name="persistenced-flags"),
        "lib/systemd/system/nvidia-persistenced.service": UNIT.format(
            command="/usr/bin/nvidia-persistenced --no-persistence-mode"
        ),
        "DEBIAN/postinst": f"#!/bin/sh\nmkdir -p {state}; echo {version} >{state}/driver\n",
    }
    fabric = {
        "usr/bin/nv-fabricmanager": DAEMON.format(name="fabricmanager-flags"),
        "lib/systemd/system/nvidia-fabricmanager.service": UNIT.format(
            command="/usr/bin/nv-fabricmanager"
        ),
    }
    return [
        of_branch("nvidia-dkms"),
        of_branch("nvidia-utils", utils, f"Depends: {DEPENDENCY}\n"),
        of_branch("nvidia-fabricmanager", fabric),
    ]


def toolkit(folder):
    runtime = f'#!/bin/sh\necho "$@" >>{RUNTIME_LOG}\nexec runc "$@"\n'
    files = {"usr/bin/nvidia-container-runtime": runtime}
    return [deb(folder, "nvidia-container-toolkit-base", "1.18.0", files)]
