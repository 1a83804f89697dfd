"""Check that an environment's hosts can be reached, and lock them against other playbooks."""

import os
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from ansible import constants

from trainops import paths
from trainops.config.cluster import Cluster
from trainops.errors import Finding, InputError, raise_on_errors
from trainops.provision.platforms import Platform
from trainops.remote import liveness
from trainops.remote.ssh import Ssh

PARALLEL = 25
PRINT_VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"

# Locks a folder, which needs no rights and leaves no file. It lets go when its input ends or falls
# silent, so neither a killed playbook nor a dead control machine leaves a stale lock.
# It waits a little for the lock, since one that is let go takes a moment to come free.
HOLD = """
import fcntl, os, select, signal, sys
signal.signal(signal.SIGALRM, lambda *_: sys.exit(print("busy")))
signal.alarm(3)
fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
signal.alarm(0)
print("locked", flush=True)
while select.select([0], [], [], 60)[0] and os.read(0, 4096):
    pass
"""
# An orphan stays a zombie, which `kill -0` finds, until init reaps it. In a container, none may.
HEARTBEAT = """
pid=$1; shift
while kill -0 "$pid" && echo; do
  read -r stat <"/proc/$pid/stat"
  case $stat in *") Z "*) break ;; esac
  sleep 0.2
done | "$@"
"""


def probe(cluster: Cluster, hosts: Sequence[str], oldest_python: str) -> None:
    """Raise a finding for each host that is out of reach or has no suitable Python."""

    def check(ssh: Ssh, words: list[str]) -> list[Finding]:
        python = shlex.join(words)
        try:
            done = ssh.attempt("env", *words, "-c", PRINT_VERSION)
        except InputError as error:
            return list(error.findings)
        version = done.stdout.decode().strip().split("\n")[-1]
        if done.returncode == 0 and _numbers(version) >= _numbers(oldest_python):
            return []
        problem = f"{python} is Python {version}" if done.returncode == 0 else f"has no {python}"
        remedy = (
            f"Install Python {oldest_python} or later, and name it in ansible_python_interpreter."
        )
        return [Finding(ssh.host, problem, remedy)]

    links = [Ssh.to(cluster.environment, host) for host in hosts]
    pythons = [_python(cluster, host) for host in hosts]
    with ThreadPoolExecutor(PARALLEL) as pool:
        raise_on_errors(finding for found in pool.map(check, links, pythons) for finding in found)


def without_sudo(cluster: Cluster, hosts: Sequence[str]) -> list[str]:
    """List the hosts where sudo wants a password that the inventory lacks. None is tried."""
    inventory = cluster.environment.inventory
    if constants.BECOME_PASSWORD_FILE or os.environ.get("ANSIBLE_BECOME_PASS"):
        return []
    commands = {
        host: ["sh", "-c", '{ [ "$(id -u)" = 0 ] || sudo -n true; } && echo is-root']
        for host in hosts
        if (inventory.variable(host, "ansible_become_method") or constants.DEFAULT_BECOME_METHOD)
        == "sudo"
        and not Ssh.to(cluster.environment, host).sudo_password
    }
    replies = liveness.ask(cluster.environment, commands)
    return [host for host, reply in replies.items() if "is-root" not in reply.output]


def platforms_of(cluster: Cluster, hosts: Sequence[str]) -> dict[str, Platform]:
    def ask(ssh: Ssh) -> Platform:
        script = '. /etc/os-release; echo "$ID" "${VERSION_ID:-0}" $(uname -mr)'
        distribution, release, kernel, machine = ssh.run("sh", "-c", script).split()[-4:]
        return Platform.of(ssh.host, distribution, release, machine, kernel)

    links = [Ssh.to(cluster.environment, host) for host in hosts]
    with ThreadPoolExecutor(PARALLEL) as pool:
        return dict(zip(hosts, pool.map(ask, links), strict=True))


def stop_sharing(cluster: Cluster, host: str) -> None:
    """Make the next command log in anew. Sessions on the shared connection go on."""
    ssh = Ssh.to(cluster.environment, host)
    if ssh.destination is not None:
        command = ["ssh", *ssh.options, "-O", "stop", "--", ssh.destination]
        subprocess.run(command, env=ssh.env, stdin=subprocess.DEVNULL, capture_output=True)


def lock_until_exit(
    cluster: Cluster, pid: int, rebooted: str | None = None, down: Collection[str] = ()
) -> None:
    """Hold the environment's lock while process `pid` lives.

    It is on the control-plane nodes, so it also holds against a colleague's machine. With
    `rebooted`, only that host's part of it is taken, which ended with its connection. Hosts
    that are `down` are passed over: any two commands still meet on a node that is up.
    """
    home = paths.home() / cluster.environment.name
    home.mkdir(parents=True, exist_ok=True)
    # In the same order for everybody, so that one of two commands gets them all.
    for host in _lock_hosts(cluster, down) or [""]:
        if rebooted not in (None, host):
            continue
        if not host:
            command, env = [sys.executable, "-c", HOLD, str(home)], None
        else:
            ssh = Ssh.to(cluster.environment, host)
            command, env = ssh.command(*_python(cluster, host), "-c", HOLD, "/var/lib"), ssh.env
        holder = subprocess.Popen(
            ["sh", "-c", HEARTBEAT, "sh", str(pid), *command],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        lines = (line.strip() for line in holder.stdout or ())
        answer = next((line for line in lines if line in (b"locked", b"busy")), None)
        if answer == b"busy":
            problem = "another bootstrap or reset of this environment is at work"
            raise InputError.at(host or "this machine", problem, "Wait until it has ended.")
        if answer is None:
            remedy = "Check that it is up and has its Python, and run the command again."
            raise InputError.at(host or "this machine", "did not answer when asked to lock", remedy)


def _lock_hosts(cluster: Cluster, down: Collection[str]) -> list[str]:
    live = [host for host in cluster.hosts if host not in down]
    return sorted(set(live) & set(cluster.control_plane)) or live[:1]


def _python(cluster: Cluster, host: str) -> list[str]:
    """Return the host's Python command. Ansible's `auto` and `auto_silent` become python3."""
    name = "ansible_python_interpreter"
    named = str(cluster.environment.inventory.resolve(host, [name]).data.get(name) or "")
    if named.startswith("auto"):
        return ["python3"]
    return shlex.split(named) or ["/usr/bin/python3"]


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
