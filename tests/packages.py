"""Small Python packages in every form: wheels, an index of them, and git repositories."""

import subprocess

from tests.mirrors import put
from trainops.images import wheel_files

# A build backend that needs nothing from an index. It packs the one module beside it.
BACKEND = """\
import pathlib, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    (module,) = (p for p in pathlib.Path().glob("*.py") if p.stem != "backend")
    name, info = f"{module.stem}-1-py3-none-any.whl", f"{module.stem}-1.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write(module)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {module.stem}\\nVersion: 1")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr(f"{info}/RECORD", f"{module},,\\n{info}/METADATA,,\\n{info}/WHEEL,,\\n")
    return name
"""  # noqa: E501
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def wheel(folder, name, version="1", says=None, requires=()):
    """A wheel of one module, whose SAYS is its version unless another text is given."""
    stem = f"{name}-{version}"
    about = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    tags = ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"]
    files = {
        f"{name}.py": f"SAYS = {says or version!r}".encode(),
        f"{stem}.dist-info/METADATA": wheel_files.lines("Metadata-Version: 2.1", *about),
        f"{stem}.dist-info/WHEEL": wheel_files.lines(*tags),
    }
    put(file := folder / f"{stem}-py3-none-any.whl", wheel_files.pack(stem, files))
    return file


def publish(index, name, *about, **more):
    """Put a wheel in a folder that `tests.mirrors.serving` makes an index of."""
    return wheel(index / name.replace("_", "-"), name, *about, **more)


def commit(repository, name, says):
    """Commit a package whose SAYS is this text, move the tag v1 there, and return the commit."""
    for file, text in {f"{name}.py": f"SAYS = {says!r}", "backend.py": BACKEND}.items():
        put(repository / file, text)
    put(repository / "pyproject.toml", BUILD_SYSTEM)
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in ("init -q", "add .", "commit -qm change", "tag -f v1", "update-server-info"):
        subprocess.run([*git, *words.split()], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
