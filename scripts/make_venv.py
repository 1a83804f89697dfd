"""Make .venv/ from requirements.lock, using nothing but the Python that runs this file."""

import ast
import os
import re
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
UV = VENV / "bin" / "uv"
LOCK = ROOT / "requirements.lock"
UV_NAMES = {
    "index-url": ["UV_DEFAULT_INDEX"],
    "extra-index-url": ["UV_EXTRA_INDEX_URL"],
    "trusted-host": ["UV_INSECURE_HOST"],
    "cert": ["SSL_CERT_FILE"],
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"],
}


def run(*command: object, env: "dict[str, str] | None" = None) -> None:
    if subprocess.run([str(word) for word in command], cwd=ROOT, env=env).returncode != 0:
        sys.exit("Set-up failed; the cause is above. Running `make setup` again is safe.")


def find_pip() -> list[object]:
    """A pip that installs into .venv/. Debian ships Python without ensurepip."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "--python", PYTHON]
    if find_spec("ensurepip"):
        run(PYTHON, "-m", "ensurepip")
        return [PYTHON, "-m", "pip"]
    sys.exit(f"{sys.executable} has no pip.\n  Install it: sudo apt-get install python3-venv")


def install_uv() -> None:
    pinned = re.search(r"^uv==.*\n(?: .*\n)+", LOCK.read_text(), re.MULTILINE)
    if pinned is None:
        sys.exit(f"{LOCK} does not pin uv.\n  Restore it: git checkout {LOCK.name}")
    requirement = VENV / "uv.txt"
    requirement.write_text(pinned.group())
    run(*find_pip(), "install", "--quiet", "--require-hashes", "-r", requirement)


def pip_settings() -> dict[str, str]:
    """The settings that `pip install` would use, as pip itself reports them."""
    python = sys.executable if find_spec("pip") else PYTHON
    done = subprocess.run([python, "-m", "pip", "config", "list"], capture_output=True, text=True)
    listed = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, value in listed.items()
        if key.startswith(section) and ast.literal_eval(value)
    }


def uv_settings(pip: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """pip's settings as uv's flags and variables, since uv reads none of them."""
    env = {name: pip[key] for key, names in UV_NAMES.items() if key in pip for name in names}
    if "extra-index-url" in pip:  # pip looks in them all. The lock's hashes make that safe.
        env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    # pip passes over a folder that is not there, and uv would stop.
    links = [
        link if "://" in link else str(Path(link).expanduser())
        for link in pip.get("find-links", "").split()
    ]
    if links := [
        x for x in links if x.startswith("http") or Path(x.removeprefix("file://")).exists()
    ]:
        env["UV_FIND_LINKS"] = ",".join(links)
    if "UV_INDEX_URL" in os.environ:
        env.pop("UV_DEFAULT_INDEX", None)
    # uv's own variables win. PIP_CERT and pip's proxy are more to the point than general ones.
    env = {name: " ".join(value.split()) for name, value in env.items()}
    own = {name: value for name, value in os.environ.items() if name.startswith("UV_")}
    has_no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return ["--no-index"] if has_no_index else [], {**os.environ, **env, **own}


def main() -> None:
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(
            f"trainops needs Python 3.11 to 3.13, and {sys.executable} is {sys.version.split()[0]}."
            "\n  Name another one: make PYTHON=python3.11"
        )
    if not (PYTHON.exists() and UV.exists()):
        venv.create(VENV, clear=True, symlinks=True)
        install_uv()
    flags, env = uv_settings(pip_settings())
    options = ("--quiet", "--python", PYTHON)
    run(UV, "pip", "sync", *options, *flags, "--require-hashes", LOCK, env=env)
    run(UV, "pip", "install", *options, "--no-deps", "--no-build-isolation", "--editable", ROOT)
    # uv writes no bytecode, and where PYTHONDONTWRITEBYTECODE is set nothing else would.
    unused = r"ansible_collections|/tests?/|/mypy/"
    compile_all: list[str | Path] = [PYTHON, "-m", "compileall", "-qq", "-j0", "-x", unused]
    subprocess.run([*compile_all, VENV / "lib", ROOT / "trainops", ROOT / "runtime"])


if __name__ == "__main__":
    main()
