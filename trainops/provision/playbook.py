"""Running ansible-playbook, and hearing from it what changed and what failed."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from trainops import paths
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, StageError
from trainops.remote.ssh import remedy_for
from trainops_supervisor import tree


@dataclass(frozen=True)
class Change:
    host: str
    task: str


def run_playbook(
    environment: Environment, name: str, options: Sequence[str], output: IO[Any]
) -> list[Change]:
    # Not by name: pipx and uv keep it off PATH, and `pip install --user` away from Python.
    program = [sys.executable, "-P", "-m", "ansible.cli.playbook"]
    inventory = environment.inventory
    command = [*program, f"--inventory={inventory.source}", f"{paths.SOURCE}/playbooks/{name}"]
    extra = [f"--extra-vars={json.dumps(inventory.extra)}"] if inventory.extra else []
    with tempfile.NamedTemporaryFile("r") as log:
        env = {
            **os.environ,
            **_ansible_settings(),
            "ANSIBLE_CALLBACKS_ENABLED": "trainops_events",
            "TRAINOPS_EVENTS": log.name,
            "TRAINOPS_HOME": str(paths.home()),
        }
        with subprocess.Popen(
            [*command, *extra, *options],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # Left alone, it would go on changing hosts, and hold the lock against the next one.
            preexec_fn=tree.on_parent_death(signal.SIGTERM) if sys.platform == "linux" else None,
        ) as playbook:
            try:
                playbook.wait()
            finally:
                playbook.terminate()
        events = [json.loads(line) for line in log]
    if playbook.returncode != 0:
        raise _error(name, [event for event in events if event["kind"] != "changed"])
    return [Change(event["host"], event["task"]) for event in events if event["kind"] == "changed"]


def _ansible_settings() -> dict[str, str]:
    """The workspace's ansible.cfg, but for search paths: it may name an older installation."""
    config = next(filter(Path.is_file, (layer / "ansible.cfg" for layer in paths.layers())))
    settings = {"ANSIBLE_CONFIG": os.environ.get("ANSIBLE_CONFIG") or str(config)}
    for key, folder in paths.ANSIBLE_SEARCHES.items():
        name = f"ANSIBLE_{key.upper()}"
        # Ours first, so that a folder which holds one overriding template hides no role.
        folders = [str(layer / folder) for layer in reversed(paths.layers())]
        settings[name] = os.pathsep.join(filter(None, [*folders, os.environ.get(name)]))
    return settings


def _error(name: str, failures: list[dict[str, Any]]) -> InputError | StageError:
    findings = []
    for event in failures:
        message = " ".join(str(event["msg"] or "failed").split())
        remedy = event["remedy"] or remedy_for(message, "Mend that; running again is safe.")
        own = [Finding(**finding) for finding in event["findings"] or []]
        findings += own or [Finding(event["host"], f"{event['task']}: {message}", remedy)]
    if not findings:
        return StageError.at(name, "ansible-playbook failed", "Its own output names the cause.")
    is_input = all(e["exit_status"] == InputError.exit_status for e in failures)
    return (InputError if is_input else StageError)(*dict.fromkeys(findings))
