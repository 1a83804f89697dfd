"""Tasks on a job's image and manifests."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from invoke.context import Context

from trainops.cli.task import (
    print_json,
    print_result,
    task,
)
from trainops.errors import raise_on_errors

if TYPE_CHECKING:
    from trainops.operations.pack.old_flags import OldFlags
    from trainops.operations.pack.packing import PackOptions
    from trainops.target import Target


@task(changes=True)
def build(target: "Target", json: bool = False) -> None:
    """Build a job's image into an OCI layout, and into Docker if there is one.

    Example: invoke build --env lab --job easyrec
    """
    _make(target, json, is_pushed=False)


@task(changes=True)
def push(target: "Target", json: bool = False) -> None:
    """Build a job's image if need be, push it, and print its digest.

    Example: invoke push --env lab --job easyrec
    """
    _make(target, json, is_pushed=True)


@task(
    changes=True,
    name="The images' name. Default: the job's.",
    tag="Their tag. Default: uaitrain.",
    data="A folder to test on, as the data folder. Default: the job's inputs.",
    output="The output folder of the written commands. Default: one under .trainops/.",
    test_set="KEY=VALUE. As --set, for pack's own test alone. May be repeated.",
    out="Where to write the commands. Default: uaitrain_cmd.txt.",
)
def pack(
    target: "Target",
    name: str | None = None,
    tag: str = "uaitrain",
    data: str | None = None,
    output: str | None = None,
    test_set: Sequence[str] = (),
    out: str = "uaitrain_cmd.txt",
    json: bool = False,
) -> None:
    """Build a job's CPU and GPU images, train in the CPU one, and only then push the GPU one.

    Example: invoke pack --env lab --job mnist
    """
    from trainops.config.job import load_job
    from trainops.config.settings import PREFIX
    from trainops.operations.pack.packing import PackOptions

    job_sets = [item for item in target.sets if not item.startswith(PREFIX)]
    tested = load_job(target.job.file, [*job_sets, *test_set], target.params) if test_set else None
    data_dir, output_dir = (Path(path).expanduser() if path else None for path in (data, output))
    _pack(
        target, PackOptions(name, tag, data_dir, output_dir, Path(out).expanduser(), tested), json
    )


def pack_with_old_flags(flags: "OldFlags", as_json: bool) -> None:
    """Run `pack` for scripts/tf_deploy.py, with the exit statuses and errors of a task."""
    from trainops.operations.pack.old_flags import target_for

    @task()
    def old_pack(json: bool = False) -> None:
        with target_for(flags) as target:
            _pack(target, flags.options, json)

    old_pack(Context(), json=as_json)


@task(out="The folder to write to.", name="The run's name. Default: a fresh id.")
def render(
    out: str = "rendered", *, target: "Target", name: str | None = None, json: bool = False
) -> None:
    """Write a job's Dockerfiles and manifests, to read or to apply by hand.

    Example: invoke render --env lab --out rendered
    """
    from trainops.checks.files import check_job
    from trainops.operations import imaging

    raise_on_errors(check_job(target.job))
    form = "tfjob" if target.environment.settings.trainops_manifests == "tfjob" else "jobs"
    files = imaging.render(target, Path(out), name, form)
    print_result(json, {"files": files}, *files)


def _pack(target: "Target", options: "PackOptions", json: bool) -> None:
    from trainops.cli.terminal import Terminal
    from trainops.operations.pack import packing

    with Terminal() as terminal:
        packed = packing.pack(target, terminal, options)
        terminal.note(f"Pushed {packed.gpu_image}. These commands are in {options.out}:")
    if json:
        print_json(asdict(packed))
    else:
        print(packed.file.read_text("utf-8"), end="")


def _make(target: "Target", json: bool, is_pushed: bool) -> None:
    from trainops.cli.terminal import Terminal
    from trainops.operations import imaging

    with Terminal() as terminal:
        made = imaging.make(target, terminal, is_pushed)
    print_result(json, made, made["image"])
