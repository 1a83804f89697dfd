"""The benchmark task."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.cli.task import (
    INTERRUPTED,
    print_json,
    task,
)
from trainops.paths import shown

if TYPE_CHECKING:
    from trainops.operations.benchmark.setup import Setup
    from trainops.operations.benchmark.sweep import Sweep


@task(
    changes=True,
    yaml="The vendor's file. Default: yaml/SSD-Resnet34.yaml.",
    hardware="1p (the default), 2p, 4p, 8p or cluster; or several, as in 1p,4p,8p.",
    docker="Run in the file's docker_image.",
    host="The host for 1p to 8p. Default: this machine, or the first in mpirun_ip.",
    program="The vendor's ssd_main.py. Default: our own, jobs/ssd-resnet34.",
    python="A Python of the hosts or the image, to use in place of the usual one.",
    set="KEY=VALUE. Overrides a key of the file or a trainops_ setting. May be repeated.",
    arg="NAME=VALUE. One more flag for the program. May be repeated.",
    out="Where the result folders go. Default: result.",
    dry_run="Check, and print each rank's command. Start nothing.",
)
def benchmark(
    env: str = "local",
    yaml: str = "yaml/SSD-Resnet34.yaml",
    hardware: str = "1p",
    docker: bool = False,
    host: str | None = None,
    program: str | None = None,
    python: str | None = None,
    set: Sequence[str] = (),
    arg: Sequence[str] = (),
    out: str = "result",
    dry_run: bool = False,
    json: bool = False,
) -> int:
    """Train SSD-ResNet34 on Ascend hosts, and report images per second.

    Example: invoke benchmark --env prod --yaml SSD-Resnet34.yaml --hardware 1p,4p,8p
    """
    from trainops.config.benchmark import load_benchmark, parse_hardware
    from trainops.config.environment import open_environment
    from trainops.config.settings import PREFIX
    from trainops.operations.benchmark.program import Program
    from trainops.operations.benchmark.setup import Setup

    sizes = parse_hardware(hardware)
    loaded = load_benchmark(Path(yaml), [item for item in set if not item.startswith(PREFIX)])
    flags = [f"--{flag.lstrip('-')}" for flag in arg]
    environment = open_environment(env, set)
    setup = Setup(environment, loaded, Program.named(program), docker, host, python, flags)
    return _dry_run(setup, sizes, json) if dry_run else _run(setup, sizes, out, env, json)


def _run(setup: "Setup", sizes: list[str], out: str, env: str, as_json: bool) -> int:
    from trainops.cli import show
    from trainops.cli.terminal import Terminal
    from trainops.operations.benchmark.sweep import sweep

    try:
        with Terminal() as terminal:
            done = sweep(setup, sizes, Path(out).absolute(), terminal)
    except KeyboardInterrupt:
        if terminal.run is None:
            raise
        show.left_running(terminal.run, env)
        return INTERRUPTED
    last = done.results[-1].record
    if as_json:
        runs = [
            {**asdict(row), "result_dir": result.folder, "run": result.record.as_json()}
            for row, result in zip(done.rows, done.results, strict=True)
        ]
        print_json({"ok": last.state == "succeeded", "results": runs, "plot": done.plot})
    else:
        if last.state != "succeeded":
            show.run(last, env, as_json=False)
        _show(done)
    return 0 if last.state == "succeeded" else 1


def _show(done: "Sweep") -> None:
    from trainops.cli import show

    def cell(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    lines = [
        ("SIZE", "STATE", "IMAGES/S", "EFFICIENCY", "RUNBOOK", "ITS EFFICIENCY", "AP", "RESULTS")
    ]
    lines += [
        (
            row.hardware,
            result.record.state,
            cell(row.images_per_second, ".1f"),
            cell(row.efficiency if len(done.rows) > 1 else None, ".0%"),
            cell(row.runbook_images_per_second, ".0f"),
            cell(row.runbook_efficiency, ".0%"),
            cell(result.record.metrics.get("AP"), ".4f"),
            shown(result.folder),
        )
        for row, result in zip(done.rows, done.results, strict=True)
    ]
    print()
    show.table(lines)
    if done.plot:
        print(f"Plot: {shown(done.plot)}")


def _dry_run(setup: "Setup", sizes: list[str], as_json: bool) -> int:
    from trainops.cli.terminal import Terminal
    from trainops.operations.benchmark.sweep import dry_run_plan

    ranks = []
    for size in sizes:
        with Terminal() as terminal:
            assignments, plan = dry_run_plan(setup, size, terminal)
        for assigned, replica in zip(assignments, plan.replicas, strict=True):
            env = plan.env | replica.env
            about = {"hardware": size, "rank": assigned.index, "host": assigned.host}
            ranks.append(about | asdict(replica) | {"env": env})
            if not as_json:
                inside = f", in {setup.benchmark.values.docker_image}" if setup.in_docker else ""
                bound = ["taskset", "-c", ",".join(map(str, replica.cpus))] if replica.cpus else []
                words = ["env", *(f"{k}={v}" for k, v in env.items()), *bound, *replica.command]
                print(f"# {size}, rank {assigned.index} on {assigned.host}{inside}")
                print(f"cd {shlex.quote(replica.work_dir)} && {shlex.join(words)}\n")
    if as_json:
        print_json({"dry_run": True, "ranks": ranks})
    return 0
