"""An SSH run's hosts, as its coordinator reaches them: taking, checking, starting and leaving."""

import contextlib
import json
import os
import secrets
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Collection, Dict, Iterable, List, Sequence

from trainops_supervisor import host as far_end
from trainops_supervisor.folder import Json
from trainops_supervisor.link import REPLY_SECONDS, HostError, Link
from trainops_supervisor.placement import Placement

PARALLEL = 32
LOGIN_SECONDS, CONNECT_SECONDS, SUSPECT_SECONDS = 120, 10, 4
"""For a first reply; for the server's greeting; and for that of a host that has failed before."""
FILE_CHANGED = 1
IN_FOLDER = 'cd "$0" && exec "$@"'
ADD = 'cd "$0" && exec tar -x --no-same-owner --keep-newer-files --warning=none -f -'
REPLACE = 'cd "$0" && rm -rf -- "$@" && exec tar -x --no-same-owner --warning=none -f -'


class Hosts:
    def __init__(self, request: Json) -> None:
        self.request, self.run = request, request["run"]
        self.placement = Placement(request)
        self.here: str = self.placement.parts[0]["host"]
        self.links: Dict[str, Link] = {}
        self._starts: Dict[str, Json] = {}

    def on_each(self, hosts: Iterable[str], work: Callable[[str], object]) -> Dict[str, str]:
        """Do the work in parallel, and return the problem of each host that has one."""

        def attempt(host: str) -> str:
            try:
                work(host)
            except HostError as error:
                return "{} {}".format(host, error)
            return ""

        hosts = list(hosts)
        with ThreadPoolExecutor(PARALLEL) as threads:
            return {host: text for host, text in zip(hosts, threads.map(attempt, hosts)) if text}

    def take_reserved(self, host: str) -> None:
        """Take over the cards that deploy, or the coordinator before this one, still holds."""
        offers = [self.placement.of_offers(host, "locks")]
        self._link(host).ask("take", LOGIN_SECONDS, run=self.run, offers=offers, needs=None)

    def take(self, part: Json, host: str) -> None:
        """Put a part on a host, if that is fit for it now."""
        offers = [offer["locks"] for offer in self.placement.offers(part, host)]
        needs = self.placement.needs(part, host)
        reply = self._link(host).ask("take", run=self.run, offers=offers, needs=needs)
        part.update(host=host, offer=reply["offer"])
        part["is_away"] = part.get("is_away") or host != part["was_on"]

    def ask(
        self, host: str, name: str, seconds: float = REPLY_SECONDS, **arguments: object
    ) -> None:
        if host not in self.links or self.links[host].has_ended:
            raise HostError("is no longer connected")
        self.links[host].ask(name, seconds, **arguments)

    def check(self, host: str) -> None:
        self.ask(host, "ping", CONNECT_SECONDS)
        self.ask(host, "check")

    def start(self) -> Dict[str, str]:
        """Start a keeper on each host, with a new token. Return the problems."""
        placement, request, run_dir = self.placement, self.request, self.run["run_dir"]
        common = {"plan": placement.plan(), "table": placement.rank_table()}
        token, series = secrets.token_hex(32), secrets.token_hex(4)
        for number, host in enumerate(placement.hosts):
            # Every other host keeps its files apart, so that it works the same on shared storage.
            own = "{}/hosts/{}-{}-{}".format(run_dir, number, request["keeper"]["launch"], series)
            keeper = dict(
                request["keeper"],
                run_dir=own if number else run_dir,
                replicas=placement.replicas_on(host),
                secret_files=request["secret_files"]["other" if number else "lead"],
            )
            command = request["hosts"][host]["keepers"][json.dumps(placement.of_offers(host))]
            self._starts[host] = dict(common, command=command, token=token, keeper=keeper)
        return self.on_each(placement.hosts, lambda h: self.ask(h, "start", **self._starts[h]))

    def revive(self, host: str) -> None:
        """Start a host's keeper again as it was, once nothing is left of the one before."""
        self.take_reserved(host)
        self.ask(host, "clear")
        self.ask(host, "start", **self._starts[host])

    def leave(self, hosts: Collection[str], seconds: float = 0) -> None:
        """Let go of these hosts, and give them this long to end their part."""
        links = [self.links.pop(host) for host in list(hosts) if host in self.links]
        deadline = time.monotonic() + seconds
        for link in links:
            link.end()
        for link in links:
            link.cut(deadline - time.monotonic())

    def storage(self, host: str) -> str:
        """Hosts that share their work folder have the same."""
        return str(self.request["hosts"][host]["storage"])

    def copy_to(self, host: str, roots: Sequence[str], is_replacing: bool = False) -> None:
        """Copy parts of the run's folder. Without `is_replacing`, a newer file there is kept."""
        top, names = self.run["run_dir"], []
        for root in (root for root in roots if os.path.lexists(os.path.join(top, root))):
            names.append(root)
            for parent, folders, files in os.walk(os.path.join(top, root)):
                names += [os.path.relpath(os.path.join(parent, n), top) for n in folders + files]
        if not is_replacing:  # Some versions of tar fail on a folder with --keep-newer-files.
            names = [name for name in names if not _is_folder(os.path.join(top, name))]
        pack = ["tar", "-c", "--format=posix", "--no-recursion", "--null", "-T", "-", "-f", "-"]
        script = REPLACE if is_replacing else ADD
        unpack = self._command(host, ["sh", "-c", script, top, *roots])
        with subprocess.Popen(pack, cwd=top, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tar:
            assert tar.stdin is not None
            assert tar.stdout is not None
            with subprocess.Popen(unpack, stdin=tar.stdout) as far:
                tar.stdout.close()
                with contextlib.suppress(BrokenPipeError), tar.stdin:
                    tar.stdin.write(b"".join(os.fsencode(name) + b"\0" for name in names))
        if tar.returncode not in (0, FILE_CHANGED) or far.returncode:
            raise HostError("could not be sent the run's output")

    def drained(self) -> List[str]:
        """The marks are on the host with the records. If that does not answer, none counts."""
        marks = self.request["drained"]
        words = ["grep", "-ls", "true", "--", *marks["files"]]
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            found = subprocess.run(
                self._command(marks["host"], words),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=CONNECT_SECONDS,
            ).stdout.splitlines()
            return [host for path, host in marks["files"].items() if path.encode() in found]
        return []

    def _link(self, host: str) -> Link:
        if host in self.links and self.links[host].has_ended:
            self.leave([host])
        if host not in self.links:
            mark = "{}={}:{}".format(far_end.MARK, host, self.run["run_dir"])
            program = [self.request["hosts"][host]["python"], "-m", far_end.__name__]
            program.append(self.run["secrets_dir"])
            words = ["sh", "-c", IN_FOLDER, self.run["run_dir"] + "/runtime", "env", mark, *program]
            # Longer than any silence that the lead forgives.
            self.links[host] = Link(self._command(host, words, patience=300))
        return self.links[host]

    def _command(self, host: str, words: List[str], patience: int = 15) -> List[str]:
        """`patience` is how many seconds of silence end the connection."""
        if host == self.here:
            return words
        settings = {
            "BatchMode": "yes",
            "ControlPath": "none",
            "ConnectTimeout": SUSPECT_SECONDS if self.placement.faults[host] else CONNECT_SECONDS,
            "ServerAliveInterval": 5,
            "ServerAliveCountMax": patience // 5,
        }
        options = ["-o{}={}".format(*each) for each in settings.items()]
        script = "exec " + " ".join(map(shlex.quote, words))
        ssh = self.request["hosts"][self.here]["ssh"]
        return [*ssh, "-T", *options, "--", self.request["addresses"][host], script]


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
