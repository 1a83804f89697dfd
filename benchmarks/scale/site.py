"""A scratch workspace of one size, and what commands cost in two of them."""

import json
import os
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from benchmarks.figure import ROOT, Figure
from benchmarks.timing import INVOKE, Cost, cost, run

COMMAND = (INVOKE, "--search-root", ROOT)
FLAT = "flat"
LINEAR = "10x or less"


class Site(ExitStack):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="trainops-")))
        self.home = self.folder / "home"
        self.env = os.environ | {"TRAINOPS_HOME": str(self.home), "no_proxy": "127.0.0.1"}

    def write(self, name: str, content: object) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def job(self, script: str, **keys: object) -> None:
        self.write("job/train.py", script)
        spec = {"framework": "command", "entry": ["python", "train.py"], "outputs": ["model"]}
        self.write("job/job.yml", spec | keys)

    def environment(self, name: str, groups: Mapping[str, object], **settings: object) -> None:
        variables = {"trainops_job": str(self.folder / "job"), **settings}
        self.write(f"{name}/hosts.yml", {"all": {"children": groups}})
        self.write(f"{name}/group_vars/all.yml", variables)

    def this_machine(self, name: str, **settings: object) -> None:
        groups = {"machines": {"hosts": {"localhost": {"ansible_connection": "local"}}}}
        self.environment(name, groups, trainops_runner="hosts", **settings)

    def cluster(self, name: str, groups: Mapping[str, object], **settings: object) -> None:
        """`render` asks the registry for a digest. This one is a port of ours that refuses."""
        closed = self.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        registry = f"127.0.0.1:{closed.getsockname()[1]}/bench"
        self.environment(
            name,
            groups,
            trainops_runner="kubernetes",
            trainops_registry=registry,
            trainops_kubernetes_image_repository=registry,
            trainops_base_images={"cpu": f"{registry}/debian:12"},
            trainops_storage_source="127.0.0.1:/export",
            **settings,
        )

    def invoke(self, env: str, *words: object) -> str:
        return run(*COMMAND, *words, "--env", env, env=self.env, cwd=self.folder)

    def cost(self, env: str, *words: object, rounds: int = 2) -> Cost:
        """Of the quickest round."""
        command = (*COMMAND, *words, "--env", env)
        return min(cost(*command, env=self.env, cwd=self.folder) for _ in range(rounds))


def growth(name: str, costs: list[Cost], time: str, memory: str) -> Iterator[Figure]:
    """The costs are at the usual size, then at ten times that."""
    usual, large = costs
    yield Figure(name, large.seconds, usual.seconds, "s", time)
    yield Figure("  peak memory", large.peak, usual.peak, "MiB", memory)
