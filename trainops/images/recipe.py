"""A job's two images: their Dockerfiles, their contexts, and tags made of their content."""

import hashlib
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from trainops import templates
from trainops.config.cluster import Cluster
from trainops.config.job import Job
from trainops.config.settings import Accelerator
from trainops.config.text import read_text
from trainops.errors import InputError
from trainops.frameworks import framework_of, runtime_packages
from trainops.images import bytecode, code, python_env
from trainops.images.bundle_source import BundleSource
from trainops.images.instructions import Instructions
from trainops.images.lock import Lock
from trainops.images.projects import CODE_VARIABLE
from trainops.images.wanted import wanted_by
from trainops.runs.names import slug
from uaitrain.contract import DATA_DIR, OUTPUT_DIR, WORK_DIR

PYTHON_PREFIX = "/opt/trainops/python"
RUNTIME_DIR = "/opt/trainops/runtime"
READABLE = 0o644
"""Whatever this machine's umask, a pod's user must be able to read our files."""
LARGE_FILE = 16 * 2**20
LOCK_PLATFORMS = {"linux/amd64": "linux-64", "linux/arm64": "linux-aarch64"}
PACKED_VARIABLES = {
    "PYTHONPATH": RUNTIME_DIR,
    "PYTHONUNBUFFERED": "1",
    CODE_VARIABLE: WORK_DIR,
    "TRAINOPS_DATA_DIR": DATA_DIR,
    "TRAINOPS_OUTPUT_DIR": OUTPUT_DIR,
    "TRAINOPS_RUN_ID": "pack",
    "TRAINOPS_ROLE": "chief",
    "TRAINOPS_INDEX": "0",
}


@dataclass(frozen=True)
class Recipe:
    tag: str
    dockerfile: str
    base: str | None
    """The base image. None for the user's own Dockerfile, which may also use the network."""
    fill: Callable[[Path], None]
    """Writes the context into an empty folder."""

    @cached_property
    def instructions(self) -> Instructions | None:
        """None if only Docker can build it."""
        found = Instructions.of(self.dockerfile)
        return found if found and found.base == self.base else None

    def context_in(self, scratch: Path) -> Path:
        context = Path(tempfile.mkdtemp(dir=scratch))
        self.fill(context)
        return context


def accelerator(job: Job) -> Accelerator:
    kinds: tuple[Accelerator, ...] = ("npu", "gpu")
    asked = (kind for kind in kinds for r in job.replicas if getattr(job.resources(r), kind))
    return next(asked, "cpu")


def base_image(job: Job, cluster: Cluster) -> str:
    kind, bases = accelerator(job), cluster.settings.trainops_base_images
    if kind not in bases and not job.spec.base_image and wanted_by(job).torch == "cuda":
        kind = "cpu"  # Its wheels bring CUDA.
    found = job.spec.base_image or bases.get(kind)
    if found and not found.startswith("<"):
        return found
    unfilled = f": the setting still holds the placeholder {found}" if found else ""
    raise InputError.at(
        cluster.environment.where("trainops_base_images"),
        f"there is no base image for a {kind} job{unfilled}",
        f"Set trainops_base_images: {{{kind}: IMAGE}}. Any Linux with glibc 2.28 or later will do.",
    )


def import_test(job: Job) -> list[str]:
    # torch would load torch_npu, which needs a card and its driver.
    has_plugin = job.uses_npus and framework_of(job).module == "torch"
    alone = "import os; os.environ['TORCH_DEVICE_BACKEND_AUTOLOAD'] = '0'; " if has_plugin else ""
    return ["python", "-c", f"{alone}import {framework_of(job).module}"]


def dependencies(job: Job, cluster: Cluster) -> Recipe:
    platform = cluster.settings.trainops_platform
    if job.spec.dockerfile:
        content = code.digest(job.folder, code.code_files(job))
        text = read_text(job.folder / job.spec.dockerfile)
        return Recipe(
            f"own-{_hash(platform, text, content)}", text, None, partial(code.copy_code, job)
        )
    base, source = base_image(job, cluster), BundleSource.of(cluster.environment)
    lock = python_env.lock_for(job, LOCK_PLATFORMS[platform], source)
    text = templates.render(
        "dockerfiles/dependencies.Dockerfile.j2",
        base=base,
        prefix=PYTHON_PREFIX,
        accelerator=accelerator(job),
        import_test=import_test(job),
    )
    pins = lock.platforms[LOCK_PLATFORMS[platform]]
    fill = partial(_fill_python, lock, LOCK_PLATFORMS[platform], source)
    return Recipe(f"python-{_hash(platform, text, pins.digest())}", text, base, fill)


def with_code(job: Job, base: str, common_io: Path | None) -> Recipe:
    packages = [name for name in runtime_packages(job) if name != "common_io"]
    text = templates.render("dockerfiles/code.Dockerfile.j2", base=base)
    content = _hash(
        text,
        code.digest(job.folder, code.code_files(job)),
        *map(code.runtime_digest, packages),
        code.digest(common_io.parent, [Path(common_io.name)]) if common_io else "",
    )

    def fill(context: Path) -> None:
        runtime = context / f"root{RUNTIME_DIR}"
        code.copy_code(job, context / "root/data")
        code.copy_runtime(packages, runtime)
        if common_io:
            with zipfile.ZipFile(common_io) as wheel:
                wheel.extractall(runtime)
        code.set_modes(context, READABLE)
        code.set_modes(context / "root/data", 0o666)  # Jobs write in their working folder.

    return Recipe(f"{slug(job.name, 40)}-{content}", text, base, fill)


def packed(base: str) -> Recipe:
    """The code image, made to run with no runner."""
    text = templates.render(
        "dockerfiles/packed.Dockerfile.j2", base=base, work_dir=WORK_DIR, variables=PACKED_VARIABLES
    )
    return Recipe(f"packed-{_hash(text)}", text, base, lambda _: None)


def _fill_python(lock: Lock, platform: str, source: BundleSource | None, context: Path) -> None:
    python_env.install_for_image(lock, platform, context, PYTHON_PREFIX, source)
    (context / "large").mkdir()
    for file in list((context / "packages").rglob("*.so*")):
        if file.lstat().st_size >= LARGE_FILE:
            target = context / "large" / file.relative_to(context / "packages")
            target.parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)
    bytecode.compile_for_layers(python_env.tool_python(lock, source), context)
    code.set_modes(context, READABLE)


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]
