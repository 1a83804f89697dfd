"""One TensorBoard process, for as long as the command lasts."""

import http.client
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from trainops.errors import InputError, StageError

LOOPBACK = "127.0.0.1"
LAUNCHER = Path(__file__).with_name("launcher.py")
RELOAD_SECONDS = 2
ANSWER_SECONDS = 60


@dataclass
class TensorBoardProcess:
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]
    url: str = ""

    def wait(self, seconds: float | None) -> None:
        """Wait this long, and raise if TensorBoard exits meanwhile."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
            raise self.failure(f"ended with status {self.process.returncode}")

    def failure(self, what: str) -> StageError:
        self.log.seek(max(0, os.fstat(self.log.fileno()).st_size - 1000))
        last = self.log.read().decode(errors="replace").strip().splitlines()[-1:]
        return StageError.at("TensorBoard", ": ".join([what, *last]), "Run the command again.")


def check_port(port: int) -> None:
    if not 0 <= port <= 65535:
        raise InputError.at("--port", f"{port} is not a port", "Choose one from 1024 to 65535.")
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            problem = f"{port} cannot be used: {error.strerror}"
            raise InputError.at("--port", problem, "Choose another, or leave it out.") from error


@contextmanager
def serving(python: Path, logdir: Path, title: str, port: int) -> Iterator[TensorBoardProcess]:
    """Start TensorBoard, and yield once it answers. Port 0 is the first free one from 6006."""
    options = {
        "logdir": logdir,
        "host": LOOPBACK,
        "port": port or "default",
        "window_title": title,
        "reload_interval": RELOAD_SECONDS,
        "reload_multifile": "true",  # Several replicas may write to one folder.
    }
    command = [str(python), "-I", str(LAUNCHER), *(f"--{k}={v}" for k, v in options.items())]
    # It talks to its data server through gRPC, which would send even that to a proxy.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(
            command, env=env, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
        ) as process,
    ):
        assert process.stdin is not None
        assert process.stdout is not None
        server = TensorBoardProcess(process, log)
        try:
            server.url = process.stdout.readline().decode().strip()
            if not _answers(server.url):
                server.wait(1)
                raise server.failure("does not answer")
            yield server
        finally:
            process.stdin.close()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


def _answers(url: str) -> bool:
    if not url.startswith(f"http://{LOOPBACK}:"):
        return False
    connection = http.client.HTTPConnection(LOOPBACK, urlsplit(url).port, timeout=ANSWER_SECONDS)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", "/data/runs")
        return connection.getresponse().status == 200
    return False
