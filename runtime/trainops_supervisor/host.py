"""python -m trainops_supervisor.host LABEL: one host's part of a run, as its coordinator asks.

It holds the host's cards, and runs the keeper, directly or in a container. Requests come on
standard input, so secrets touch no disk. It exits when that input ends, and the keeper when its own
does, so nothing outlives the coordinator for long.

LABEL is not read. It names the run among the host's processes, for playbooks that heed runs.
"""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from typing import List, Optional, Sequence

from trainops_supervisor import claims, folder, host_agent, tokens, tree
from trainops_supervisor.folder import Json, Launch
from trainops_supervisor.link import REPLY_MARK, HostError

MARK = "TRAINOPS_RUN_HOST"
"""The variable by which this process and all that it starts can be found."""
STOP_SECONDS, CARD_SECONDS = 10, 20


class Host:
    def __init__(self) -> None:
        self.run: Json = {}
        self.locks: Sequence[claims.Card] = ()
        self.keeper: Optional["subprocess.Popen[bytes]"] = None
        self._held: List[int] = []

    def take(self, run: Json, offers: List[List[claims.Card]], needs: Optional[Json]) -> Json:
        """Hold the first offer of cards that will do. Without `needs`, it has been checked."""
        is_first, self.run = not self.run, run
        if needs:
            if is_first:
                self.clear()  # What was left here when the host was given up.
            _require_ports(needs["ports"])
            _require_memory(needs["memory"])
        refusals = []
        for number, locks in enumerate(offers):
            try:
                self._hold(locks, is_checked=not needs)
                return {"offer": number}
            except HostError as error:
                refusals.append(error)
        raise refusals[0]

    def ping(self) -> None:
        """Unlike `check`, this is answered at once."""

    def check(self) -> None:
        _require_cards(self.locks)

    def start(self, command: List[str], plan: Json, token: str, table: Json, keeper: Json) -> None:
        launch = Launch(keeper["run_dir"], keeper["launch"])
        os.makedirs(launch.logs, exist_ok=True)
        folder.write(launch.plan, plan)
        tokens.issue(launch, tokens.DEFAULT_NAME, token.encode())
        if table:
            folder.write(os.path.join(self.run["run_dir"], "rank_table.json"), table)
        alive = claims.hold(os.path.join(launch.run_dir, "alive"))
        held = [*self._held, alive]
        self.keeper = subprocess.Popen(
            command,
            env=dict(os.environ, **{tree.MARK: self.run["run_dir"]}),
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            pass_fds=held,
            start_new_session=True,
        )
        os.close(alive)
        assert self.keeper.stdin is not None
        orders = dict(keeper, pass_fds=[] if self.run["container"] else held, tied=True)
        with contextlib.suppress(BrokenPipeError):
            self.keeper.stdin.write(json.dumps(orders).encode() + b"\n")
            self.keeper.stdin.flush()

    def stop(self, seconds: Optional[float] = STOP_SECONDS) -> None:
        """End the keeper, and keep the cards."""
        keeper, self.keeper = self.keeper, None
        if keeper and keeper.stdin:
            with contextlib.suppress(BrokenPipeError):
                keeper.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                keeper.wait(seconds)
            if keeper.returncode != 0:
                self.clear()
                keeper.wait()

    def clear(self) -> None:
        tree.kill_all(lambda: tree.marked(MARK, os.environ[MARK]))
        host_agent.remove_remains(self.run["container"], self.run["secrets_dir"])

    def coordinate(self, request: Json) -> None:
        """Become the run's first host. The coordinator that this starts outlives the link."""
        run_dir, path = self.run["run_dir"], self.run["secrets_dir"] + ".json"
        alive = os.path.join(run_dir, "alive")
        host_agent.write_secret(path, request)
        host_agent.hold(alive)
        program = [sys.executable, "-m", "trainops_supervisor.coordinator", path]
        host_agent.start(["env", "-u", MARK, *program], run_dir, alive)
        while os.path.exists(path):  # Until it holds the cards.
            time.sleep(0.02)

    def serve(self) -> None:
        """Answer requests until they end, or the keeper does."""
        while not (self.keeper and self.keeper.poll() is not None):
            if not select.select([sys.stdin], [], [], 0.05)[0]:
                continue
            line = sys.stdin.buffer.readline()
            if not line.endswith(b"\n"):
                return
            name, arguments = json.loads(line.decode())
            try:
                reply = getattr(self, name)(**arguments) or {}
            except HostError as error:
                reply = {"problem": str(error)}
            except OSError as error:
                reply = {"problem": "cannot start its part: {}".format(error)}
            os.write(1, REPLY_MARK + json.dumps(reply).encode() + b"\n")

    def _hold(self, locks: Sequence[claims.Card], is_checked: bool) -> None:
        try:
            unwanted = claims.take(locks, self.run["id"], is_reserved=True)
        except claims.Taken as error:
            raise HostError("has no room: {}".format(error)) from error
        try:
            if not is_checked:
                _require_cards(locks)
            unwanted, self._held, self.locks = self._held, unwanted, locks
        finally:
            for descriptor in unwanted:
                os.close(descriptor)


def _require_cards(locks: Sequence[claims.Card]) -> None:
    if locks:
        from trainops_supervisor import card_check

        for problem in card_check.problems(locks, CARD_SECONDS):
            raise HostError("has a card that cannot be used ({})".format(problem))


def _require_ports(ports: Sequence[int]) -> None:
    for port in ports:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("", port))
            except OSError as error:
                raise HostError("has port {} in use".format(port)) from error


def _require_memory(needed: int) -> None:
    with open("/proc/meminfo") as file:
        free = next(int(line.split()[1]) << 10 for line in file if "MemAvailable" in line)
    if free < needed:
        raise HostError("has {} MiB of memory free, and needs {}".format(free >> 20, needed >> 20))


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    host = Host()
    try:
        with contextlib.suppress(ConnectionError):
            host.serve()
    finally:
        host.stop(seconds=None)


if __name__ == "__main__":
    main()
