"""Run ansible-playbook, and collect what it changed and what failed."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from trainops import paths
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, StageError
from trainops.provision.diffs import mask_text
from trainops.remote.ssh import remedy_for
from trainops_supervisor import tree

MOST_DIFFS_OF_A_TASK = 3
MOST_LINES_OF_A_DIFF = 80


@dataclass(frozen=True)
class Change:
    host: str
    task: str
    diff: str = ""
    """What --diff printed for the task, with secrets masked. Empty without that option."""


def run_playbook(
    environment: Environment,
    name: str,
    options: Sequence[str],
    output: IO[Any],
    warn: Callable[[Finding], None] | None = None,
) -> list[Change]:
    """Run a playbook of playbooks/, and return its changes. Its failures are raised as findings."""
    # Not by name: pipx and uv keep it off PATH, and `pip install --user` away from Python.
    program = [sys.executable, "-P", "-m", "ansible.cli.playbook"]
    inventory = environment.inventory
    file = paths.SOURCE / "playbooks" / name
    command = [*program, f"--inventory={inventory.source}", str(file)]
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
        raise _error(name, [e for e in events if e["kind"] in ("failed", "unreachable")])
    for event in events:
        if warn and event["kind"] == "warning":
            for finding in event["findings"]:
                warn(Finding(**finding))
    return [
        Change(event["host"], event["task"], mask_text(event["diff"], environment.secrets))
        for event in events
        if event["kind"] == "changed"
    ]


def describe(changes: Sequence[Change], log: str) -> str:
    """List each task with its hosts and its diff. Hosts with the same diff share one copy."""
    tasks: dict[str, dict[str, list[str]]] = {}
    for change in changes:
        tasks.setdefault(change.task, {}).setdefault(change.diff, []).append(change.host)
    lines = ["The hosts or the cluster differ from the inventory. This would change:"]
    for task, hosts_by_diff in tasks.items():
        groups = list(hosts_by_diff.items())
        for diff, hosts in groups[:MOST_DIFFS_OF_A_TASK]:
            lines.append(f"    {task}: {', '.join(sorted(set(hosts)))}")
            own = [line for line in diff.splitlines() if line.strip()]
            lines += [f"        {line}" for line in own[:MOST_LINES_OF_A_DIFF]]
            if len(own) > MOST_LINES_OF_A_DIFF:
                lines.append(f"        The rest is in {log}.")
        if others := {host for _, hosts in groups[MOST_DIFFS_OF_A_TASK:] for host in hosts}:
            lines += [f"    {task}: {', '.join(sorted(others))}", f"        See {log}."]
    return "\n".join(lines)


def _ansible_settings() -> dict[str, str]:
    """Use the workspace's ansible.cfg, but not its search paths, which may be out of date."""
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
        remedy = event["remedy"] or remedy_for(message, "Fix that, then run the command again.")
        own = [Finding(**finding) for finding in event["findings"] or []]
        findings += own or [Finding(event["host"], f"{event['task']}: {message}", remedy)]
    if not findings:
        return StageError.at(name, "ansible-playbook failed", "Its own output names the cause.")
    is_input = all(e["exit_status"] == InputError.exit_status for e in failures)
    return (InputError if is_input else StageError)(*dict.fromkeys(findings))
