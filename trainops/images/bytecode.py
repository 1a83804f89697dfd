"""Compiles Python files beforehand. uv does not, and a read-only Python would at every start."""

import os
import re
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trainops.errors import StageError
from trainops.images.layers import MTIME

SCRIPT = Path(__file__).with_name("compile_script.py")
TESTS = "/tests?/"
BATCH = 200
"""Files for each process. What it compiled earlier shows in the bytes, so this is fixed."""


def compile_in_place(python: Path, prefix: Path) -> None:
    """Compile the packages of an environment whose files keep their times."""
    libraries = prefix.glob("lib/python*/site-packages")
    compile_all = ["-m", "compileall", "-qq", "-j0", "-x", TESTS]
    subprocess.run([python, *compile_all, *set(map(Path.resolve, libraries))], capture_output=True)


def compile_for_layers(python: Path, context: Path) -> None:
    """Compile every library under an image's context, reproducibly."""
    sources = (path for path in context.glob("*/lib/**/*.py") if stat.S_ISREG(path.lstat().st_mode))
    names = sorted(str(path.relative_to(context)) for path in sources)
    files = [name for name in names if not re.search(TESTS, name)]
    # As -c, so that the folder of our own modules is not on its path.
    command = [str(python), "-BSs", "-Wignore", "-c", SCRIPT.read_text(), str(MTIME)]

    def compile_from(start: int) -> None:
        done = subprocess.run(
            [*command, *files[start : start + BATCH]],
            cwd=context,
            env={"PYTHONHASHSEED": "0", "LC_ALL": "C.UTF-8"},
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            problem = f"cannot be compiled: {done.stderr.strip().rpartition(chr(10))[2]}"
            raise StageError.at("the job's packages", problem, "Check the disk and the memory.")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_from, range(0, len(files), BATCH)))
