"""common_io as a job gets it: a wheel, under each Python that jobs use."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SUITE = ROOT / "tests/common_io"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT / "runtime", check=True, capture_output=True)
    [wheel] = folder.iterdir()
    return wheel


def test_the_wheel_is_pure_and_holds_only_common_io_and_what_it_imports(wheel):
    assert wheel.name.startswith("trainops_common_io-")
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {
        "common_io",
        "trainops_files",
    }


# The old Pythons get numpy with their pyarrow, and 3.11 covers the lack of it.
@pytest.mark.parametrize("version", ["3.6", "3.7", "3.11"])
def test_the_suite_passes_on_python(version, python_with, wheel):
    is_ours = version == "{}.{}".format(*sys.version_info)
    python = sys.executable if is_ours else python_with(version, "pyodps", "pytest")
    settings = {
        "PYTHONPATH": os.pathsep.join([str(wheel), str(ROOT)]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "STAND_IN_PYTHON": sys.executable,
        "TZ": "Asia/Shanghai",  # in UTC, a time zone applied twice would not show
    }
    own_settings_only = ["-c", os.devnull, f"--rootdir={SUITE}", f"--confcutdir={SUITE}"]
    result = subprocess.run(
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *own_settings_only, SUITE],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
