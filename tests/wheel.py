"""trainops as a stranger gets it: built into a wheel, and installed outside the checkout.

By hand: `.venv/bin/python -m tests.wheel FOLDER` prints the installed program.
"""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from scripts.make_venv import LOCK, ROOT, pip_settings, uv_settings


def install(folder: Path) -> Path:
    """The `trainops` program, with only the packages that the wheel asks for, as locked."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder / "dist"]
    subprocess.run(build, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    [wheel] = (folder / "dist").glob("*.whl")
    flags, env = uv_settings(pip_settings())
    venv = folder / "venv"
    for words in (
        ["venv", "--clear", f"--python={sys.executable}", venv],
        ["pip", "install", *flags, f"--python={venv}", f"--constraints={LOCK}", wheel],
    ):
        subprocess.run([find_uv_bin(), "--quiet", *words], env=env, check=True)
    return venv / "bin" / "trainops"


if __name__ == "__main__":
    print(install(Path(sys.argv[1]).absolute()))
