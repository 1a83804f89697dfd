"""What a job's processes run in on each host: a Python, perhaps in a container."""

import glob
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePosixPath

from trainops.errors import InputError
from trainops.images import recipe
from trainops.progress import Progress, Stage
from trainops.runners import imaging
from trainops.runners.api import Options
from trainops.runners.ssh import install
from trainops.runners.ssh.commands import Container, Mount, Toolchain
from trainops.runners.ssh.host_images import HostImage, pull_image, try_command
from trainops.runners.ssh.placement import Placement
from trainops.runners.ssh.runner import SshRunner
from trainops.runners.ssh.space import hold_image
from trainops.runners.ssh.spares import Spares
from trainops.target import Target

CODE_IN_CONTAINER = "/data"
POINTERS = ("latest", "current", "promotions")
"""The environment's folders that a lead writes to."""


@dataclass(frozen=True)
class ProgramSpec:
    """The toolchain of a program that is not an ordinary job, such as a vendor's benchmark."""

    image: str
    image_where: str
    """Where the image is named, for errors."""
    python: str | None
    """An interpreter that the hosts have. "" looks for one, and None installs the job's own."""
    import_folder: str
    """The folder of the run that goes on PYTHONPATH."""
    mounts: Callable[[str], list[Mount]]
    """What a container on a host sees besides the run's folder, which keeps its path."""


class Toolchains:
    def __init__(
        self,
        runner: SshRunner,
        target: Target,
        placement: Placement,
        spares: Spares,
        options: Options,
        program: ProgramSpec | None = None,
    ) -> None:
        self.runner, self.target, self.placement = runner, target, placement
        self.spares, self.options, self.program = spares, options, program
        self.settings = target.environment.settings
        self.in_docker = self.settings.trainops_docker
        self._images: dict[str, HostImage] = {}
        self._holding: set[str] = set()
        self._published: imaging.Published | None = None
        # With a registry, a job in Docker gets the same image as on Kubernetes.
        has_image = options.image or runner.uses_images
        has_python = program.python is not None if program else has_image
        self.python = None if has_python else install.python_on(runner, placement.hosts, target.job)

    def install(self, stage: Stage, progress: Progress) -> str | None:
        """Put the image and the Python on the hosts. Return what the record calls its image."""
        runner, hosts, name = self.runner, self.placement.hosts, None
        stage.skipped = not self.in_docker
        if self.in_docker:
            (name, where), registry = self._image(stage), self.settings.trainops_registry
            pull = self.spares.tolerant(lambda h: pull_image(h, name, registry, where, stage.work))
            pulled = runner.on_each([*hosts, *self.spares.hosts], pull)
            self._images = {host: image for host, image in pulled.items() if image}
        if self._published and self._published.needs_test(runner.home):
            stage.work(f"trying the framework's import on {hosts[0]}")
            there = partial(try_command, runner.connection(hosts[0]), self._published.image)
            self._published.test_import(runner.home, there, progress)
        if not self.python:
            stage.tell(name or "the hosts' Python")
            return name
        stage.skipped &= not install.install_python(self.spares, hosts, self.python, stage.tell)
        stage.tell(name or f"Python {self.python.lock.wanted.python}")
        return name or f"python-env@sha256:{self.python.digest}"

    @cached_property
    def interpreter(self) -> str:
        if self.python:
            return self.python.executable
        if not self.program:
            return "python"
        return self.program.python or self._find_interpreter(self.program)

    def folders(self, run_dir: str) -> tuple[str, str, str]:
        """Return the code, data and output folders, as the job's processes see them."""
        if self.in_docker and not self.program:
            return CODE_IN_CONTAINER, f"{CODE_IN_CONTAINER}/data", f"{CODE_IN_CONTAINER}/output"
        return f"{run_dir}/code", f"{run_dir}/data", f"{run_dir}/output"

    def for_host(self, host: str, run_dir: str, placement: Placement) -> Toolchain:
        job, survey = self.target.job, placement.surveys.get(host)
        imports = f"{run_dir}/runtime" if self.python else recipe.RUNTIME_DIR
        search_paths = {
            "PATH": [f"{self.python.prefix}/bin"] if self.python else [],
            "PYTHONPATH": [f"{run_dir}/{self.program.import_folder}" if self.program else imports],
        }
        scripts = survey.env_scripts if survey else []
        if self.python and host not in self._holding:
            self._holding.add(host)
            self.python.hold(self.runner.connection(host), run_dir)
        if not self.in_docker:
            return Toolchain(self.interpreter, None, scripts, search_paths)
        image, sizes = self._images[host], [job.resources(role) for role in job.replicas]
        shown = list(self.settings.trainops_docker_mounts)
        shown += [self.python.prefix] if self.python else []
        shown += survey.container_mounts if survey else []
        if survey and image.has_cann:
            scripts = image.scripts
        elif survey:  # The image borrows the host's CANN, whose folders may be links.
            for cann in (str(PurePosixPath(script).parent) for script in scripts):
                shown += [cann, *self.runner.connection(host).find(glob.escape(cann)).values()]
        container = Container(
            image.reference,
            [Mount(path) for path in shown],
            self._run_mounts(host, run_dir),
            placement.docker_options(host, any(size.gpu for size in sizes)),
            shm=max(size.shm or 0 for size in sizes),
        )
        return Toolchain(self.interpreter, container, scripts, search_paths)

    def _image(self, stage: Stage) -> tuple[str, str]:
        """Return the image's name, and where that is written."""
        if self.program:
            return self.program.image, self.program.image_where
        where = self.target.environment.where()
        if self.python:
            return recipe.base_image(self.target.job, self.runner.cluster), where
        self._published = imaging.publish(self.target, stage, self.options, self.runner.home)
        hold_image(self.runner, self._published.image)
        return self._published.image, where

    def _run_mounts(self, host: str, run_dir: str) -> list[Mount]:
        if self.program:
            return [*self.program.mounts(host), Mount(run_dir, is_writable=True)]
        own = {run_dir: ""} | {f"{self.runner.store.remote_root}/{name}": "" for name in POINTERS}
        own |= {f"{run_dir}/code": CODE_IN_CONTAINER} if self.python else {}
        own |= {f"{run_dir}/{name}": f"{CODE_IN_CONTAINER}/{name}" for name in ("data", "output")}
        return [Mount(source, target, is_writable=True) for source, target in own.items()]

    def _find_interpreter(self, program: ProgramSpec) -> str:
        """Prefer python3.7, which Ascend's TensorFlow 1.15 is made for."""
        lead = self.placement.hosts[0]
        if not self.in_docker:  # It is run and not just looked for, since pyenv leaves dead shims.
            tried = self.runner.connection(lead).ssh.attempt("sh", "-c", "python3.7 -S -c ''")
            return "python3" if tried.returncode else "python3.7"
        if lead not in self._images:  # A dry run pulls no image.
            return "python3"
        if not self._images[lead].python:
            problem = f"{program.image} has no python3 on its PATH"
            raise InputError.at(program.image_where, problem, "Pass --python.")
        return self._images[lead].python
