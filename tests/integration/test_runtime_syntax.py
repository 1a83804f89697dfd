import subprocess

from tests.conftest import ROOT

COMPILE = "import sys\nfor path in sys.argv[1:]: compile(open(path, 'rb').read(), path, 'exec')"


def test_all_of_the_runtime_is_python_3_6(python_with):
    """The formatter, which cannot target 3.6, puts a long `with` in parentheses."""
    files = sorted((ROOT / "runtime").rglob("*.py"))
    assert files
    subprocess.run([python_with("3.6"), "-c", COMPILE, *files], check=True)
