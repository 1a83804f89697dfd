"""The example from nothing to the registry, and to a log line, against a `pip install` Dockerfile.

The lab has no route out, so both sides have their downloads at hand: ours in the cache, and the
Dockerfile's as a folder of wheels in its context. Its base image, with Python, is not timed.
"""

import re
import secrets
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.cluster import deploy_until, run_until
from benchmarks.figure import ROOT, Figure
from benchmarks.timing import INVOKE, run, seconds
from trainops.images import conda
from trainops.images.lock import CondaPackage, Pins, read_lock, this_platform
from trainops.images.python_env import python_for
from trainops.lab import layout, services

DEBIAN = f"{layout.REGISTRY}/lab/debian:12"
OF_THE_JOB = r"^(?!supervisor )\S+ \| "
BY_HAND = """\
FROM {base}
COPY wheels /tmp/wheels
RUN pip install --no-index --no-deps /tmp/wheels/*.whl
COPY job /data
"""


def measure() -> list[Figure]:
    run(INVOKE, "lab.up")
    token = secrets.token_hex(4)
    with tempfile.TemporaryDirectory() as folder:
        context = Path(folder)
        pushing, deploying = _apart(context, f"{token}-push"), _apart(context, f"{token}-deploy")
        run(INVOKE, "bootstrap", "--env=lab", deploying[1])
        conda.install(_with_pip(), context / "theirs/python", "/opt/python")
        theirs = _base(
            context / "theirs", token, "COPY python /opt/python\nENV PATH=/opt/python/bin:$PATH"
        )
        _gather(context / "build", theirs)
        image = f"{layout.REGISTRY}/by-hand/{token}:latest"
        _clear_nodes()
        began = time.perf_counter()
        services.docker("build", "--network=none", f"--tag={image}", context / "build")
        services.docker("push", image)
        pushed_by_hand = time.perf_counter() - began
        by_hand = run_until(token, image, ["python", "-c", f"print('{token}')"], context) - began
    _clear_nodes()
    pushed = seconds(lambda: run(INVOKE, "push", "--env=lab", *pushing))
    began = time.perf_counter()
    ours = deploy_until(OF_THE_JOB, "--job=easyrec", *deploying)[0] - began
    return [
        Figure("A cold build and push of the example", pushed, pushed_by_hand, "s", "at most 0.3x"),
        Figure(
            "Nothing built or pulled, to the first log line", ours, by_hand, "s", "at most 0.5x"
        ),
    ]


def _apart(context: Path, name: str) -> tuple[str, str]:
    """A base image and a repository of its own, so that no layer of an earlier build is reused."""
    base = _base(context / name, name, "")
    return f"--set=base_image={base}", f"--set=trainops_registry={layout.REGISTRY}/{name}"


def _clear_nodes() -> None:
    """Remove every job's image. Our layers are reproducible, so a node would have them already."""
    for node in layout.HOSTS:
        ctr = ("exec", node, "ctr", "--namespace=k8s.io", "images")
        rows = [line.split() for line in services.docker(*ctr, "list").splitlines()]
        digests = {row[2] for row in rows if re.search("/trainops[:@]|/by-hand/", row[0])}
        if names := [row[0] for row in rows if row[2] in digests]:
            services.docker(*ctr, "remove", "--sync", *names)


def _with_pip() -> list[CondaPackage]:
    return conda.solve(["python 3.7.*", "pip"], this_platform())


def _base(context: Path, token: str, steps: str) -> str:
    image = f"{layout.REGISTRY}/by-hand/{token}:{context.name}"
    context.mkdir(exist_ok=True)
    (context / "Dockerfile").write_text(f"FROM {DEBIAN}\nRUN echo {token} >/token\n{steps}\n")
    services.docker("build", "--network=none", f"--tag={image}", context)
    services.docker("push", image)
    return image


def _gather(context: Path, base: str) -> None:
    job = ROOT / "jobs/easyrec"
    lock = read_lock(job / "job.lock")
    assert lock is not None
    pinned = [package.requirement for package in lock.platforms[this_platform()].packages]
    python = python_for(Pins(conda=_with_pip(), packages=[]))
    shutil.copytree(job, context / "job")
    run(python, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={context}/wheels", *pinned)
    (context / "Dockerfile").write_text(BY_HAND.format(base=base))
