"""The NVIDIA stand-in, set up for one test."""

import shlex
import subprocess
from pathlib import Path

import trainops.lab.nvidia

STAND_IN = Path(trainops.lab.nvidia.__file__).with_name("nvidia-smi")
NAMES = ("nvidia-smi", "dmesg", "nvidia-stand-in")


class Cards:
    """Puts the programs in a folder, with a state of their own. Its journal is always empty."""

    def __init__(self, programs, state, *settings):
        self.programs = programs
        programs.mkdir(parents=True, exist_ok=True)
        (state / "bin").mkdir(parents=True)
        scripts = {"journalctl": ""}
        for name in NAMES:
            (state / "bin" / name).symlink_to(STAND_IN)
            own = shlex.quote(str(state))
            scripts[name] = f'NVIDIA_STAND_IN={own} exec {own}/bin/{name} "$@"'
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        self.switch("clear", *settings)

    def switch(self, *words):
        subprocess.run([self.programs / "nvidia-stand-in", *words], check=True)

    @property
    def uuids(self):
        query = [self.programs / "nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).split()
