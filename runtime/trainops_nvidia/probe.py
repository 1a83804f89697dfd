"""python -I -c TEXT SECONDS [AS_ROOT...]: ask this host about its NVIDIA cards, and print JSON.

trainops sends this text over SSH, so it imports nothing of ours. It changes nothing. AS_ROOT goes
before a command that needs root, and may read a password from standard input.
"""

import contextlib
import glob
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Optional, Sequence, Tuple

FIELDS = (
    *("index", "uuid", "name", "pci.bus_id", "driver_version", "compute_cap", "compute_mode"),
    *("memory.total", "memory.used", "temperature.gpu", "mig.mode.current", "gpu_recovery_action"),
    *("ecc.errors.uncorrected.volatile.total", "remapped_rows.pending", "remapped_rows.failure"),
    *("retired_pages.pending", "clocks_throttle_reasons.hw_slowdown"),
    *("fabric.state", "fabric.status"),
)
PROCESSES = "--query-compute-apps=gpu_uuid,pid,process_name"
LOST = "Unable to determine the device handle"
MOST_CARDS = 64
TIMED_OUT, NOT_FOUND = 124, 127
SEARCHED = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/usr/lib/wsl/lib"


def run(words: Sequence[str], seconds: float, stdin: Any = subprocess.DEVNULL) -> Tuple[int, str]:
    """Return the exit status and all output. A process that hangs in the driver is left behind."""
    path = os.environ.get("PATH", "") + ":" + SEARCHED
    env = dict(os.environ, PATH=path, LC_ALL="C")
    if not shutil.which(words[0], path=path):
        return NOT_FOUND, ""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(words, env=env, stdin=stdin, stdout=output, stderr=output)
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                process.kill()
            return TIMED_OUT, ""
        output.seek(0)
        return status, output.read().decode(errors="replace")


class Smi:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.fields = list(FIELDS)

    def ask(self, *which: str) -> Tuple[int, str]:
        """Ask at once for the table, the cards and their processes. Only the table has types."""
        with ThreadPoolExecutor(2) as threads:
            table = threads.submit(self._run, *which)
            processes = threads.submit(self._run, *which, PROCESSES, "--format=csv")
            status, cards = self._query(which)
            if status == TIMED_OUT:
                return status, ""
            return status, "\n\n".join([table.result()[1], cards, processes.result()[1]])

    def ask_each(self) -> Tuple[str, Dict[str, str]]:
        """Return what the cards that answer say, and by its index what is said of each other."""
        texts: List[str] = []
        silent = {}
        for index in map(str, range(MOST_CARDS)):
            text = self.ask("-i", index)[1]
            if re.search(r"(?m)^index, .*\n\d", text):
                texts.append(re.sub(LOST + ".*", "", text))
            elif LOST in text:
                silent[index] = text
            else:
                break
        return "\n\n".join(texts), silent

    def _query(self, which: Sequence[str]) -> Tuple[int, str]:
        """Leave out, one by one, the fields that this driver is too old to know."""
        while True:
            status, text = self._run(*which, "--query-gpu=" + ",".join(self.fields), "--format=csv")
            refused = re.search(r'Field "(.+?)" is not a valid field', text)
            if not (refused and refused.group(1) in self.fields):
                return status, text
            self.fields.remove(refused.group(1))

    def _run(self, *words: str) -> Tuple[int, str]:
        return run(["nvidia-smi", *words], self.seconds)


def kernel_log(seconds: float, as_root: Sequence[str]) -> Optional[str]:
    """Return the driver's lines, or None if the log cannot be read. No other line leaves."""
    journal = ["journalctl", "--dmesg", "--quiet", "--no-pager", "--output=short-monotonic"]
    for words in (["dmesg"], journal, *([[*as_root, "dmesg"]] if as_root else [])):
        status, text = run(words, seconds, None if words[0] in as_root else subprocess.DEVNULL)
        # To a user who may not read the journal, it looks empty.
        if status == 0 and (words is not journal or "kernel:" in text):
            return "\n".join(line for line in text.splitlines() if "NVRM" in line)
    return None


def _lacks_fabric_manager() -> bool:
    if not glob.glob("/proc/driver/nvidia-nvswitch/devices/*"):
        return False
    for path in glob.glob("/proc/[0-9]*/comm"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if file.read().startswith(b"nv-fabricmanage"):
                return False
    return True


def collect(seconds: float, as_root: Sequence[str] = ()) -> Dict[str, Any]:
    smi = Smi(seconds)
    status, text = smi.ask()
    silent: Dict[str, str] = {}
    if LOST in text:  # With many drivers, one lost card fails the whole query.
        text, silent = smi.ask_each()
    has_cards = status not in (TIMED_OUT, NOT_FOUND)
    return {
        "status": status,
        "text": text,
        "silent": silent,
        "kernel_log": kernel_log(seconds, as_root) if has_cards else None,
        "uptime": time.monotonic(),
        "lacks_fabric_manager": _lacks_fabric_manager(),
    }


if __name__ == "__main__":
    print("\n" + json.dumps(collect(float(sys.argv[1]), sys.argv[2:])))
