"""Where the driver has put npu-smi."""

import contextlib
import re
import shutil
from typing import Optional


def npu_smi() -> Optional[str]:
    roots = ["/usr/local/Ascend"]
    with contextlib.suppress(OSError), open("/etc/ascend_install.info", errors="replace") as file:
        roots = re.findall(r"(?m)^Driver_Install_Path_Param=(.+)", file.read()) + roots
    return shutil.which("npu-smi") or shutil.which(roots[0] + "/driver/tools/npu-smi")
