"""The `local` environment's store: a port of this command's own, in front of one shared MinIO.

Two MinIOs on one folder would remove each other's unfinished files. So the first command that needs
one starts it, and the others connect to it. When that command ends, the next takes over, and
transfers ride out the gap as they do any broken connection.
"""

import argparse
import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from html import escape
from pathlib import Path

from trainops.errors import StageError, TrainopsError
from trainops.lab import minio
from trainops.remote.ports import free_ports
from trainops_store.account import Account
from trainops_store.errors import StoreError
from trainops_supervisor import tree

# `invoke bundle` reads this, and carries each program from its conda-forge package.
BUNDLED_PROGRAMS = {"minio": "minio-server"}
START_SECONDS = 90


class SharedServer:
    def __init__(
        self, folder: Path, samples: Path, account: Account, bundle: Path | None = None
    ) -> None:
        self._bundle = bundle
        self._folder = folder
        self._samples = samples
        self._account = account
        self._process: subprocess.Popen[bytes] | None = None

    def connect(self) -> socket.socket:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        note = self._folder / "port"
        deadline = time.monotonic() + START_SECONDS
        with (self._folder / "starting.lock").open("w") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            while time.monotonic() < deadline:
                # MinIO inherits this lock, so it is free exactly when there is no MinIO.
                with (
                    (self._folder / "running.lock").open("w") as running,
                    suppress(BlockingIOError),
                ):
                    fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    note.unlink(missing_ok=True)
                    note.write_text(str(self._start(running.fileno())))
                with suppress(ConnectionError, FileNotFoundError, ValueError):
                    return socket.create_connection(("127.0.0.1", int(note.read_text())))
                time.sleep(0.05)
        raise self._failure("does not answer")

    def stop(self) -> None:
        if self._process is not None:
            # It has written all that it has confirmed, and SIGTERM would wait for others' requests.
            self._process.kill()
            self._process.wait()

    def _start(self, lock: int) -> int:
        self.stop()
        [port] = free_ports(1)
        command = minio.command(f"127.0.0.1:{port}", self._folder, self._bundle)
        with (self._folder / "minio.log").open("wb") as log:
            self._process = subprocess.Popen(
                command,
                env=os.environ | minio.variables(self._account),
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                preexec_fn=tree.on_parent_death(signal.SIGKILL),
            )
        try:
            if not minio.wait_until_ready(port, self._process):
                raise self._failure("did not start")
            account = self._account._replace(endpoint=f"http://127.0.0.1:{port}")
            minio.seed(account, self._samples, self._folder / "seeding")
        except BaseException:
            self.stop()
            raise
        return port

    def _failure(self, problem: str) -> StageError:
        return StageError.at("MinIO", problem, f"See {self._folder / 'minio.log'}.")


def serve(port: int, server: SharedServer) -> None:
    with socket.create_server(("127.0.0.1", port)) as listener:
        while True:
            client, _ = listener.accept()
            try:
                # In this thread, since MinIO is killed when the thread that started it ends.
                store = server.connect()
                threading.Thread(target=relay, args=(client, store), daemon=True).start()
            except (TrainopsError, StoreError, OSError) as error:
                _refuse(client, str(error))


def relay(client: socket.socket, store: socket.socket) -> None:
    with client, store:
        back = threading.Thread(target=_copy, args=(store, client), daemon=True)
        back.start()
        _copy(client, store)
        back.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(2**18):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _refuse(client: socket.socket, reason: str) -> None:
    """Answer with an S3 error, which is how the reason reaches the user."""
    body = f"<Error><Code>NotStarted</Code><Message>{escape(reason)}</Message></Error>".encode()
    head = f"HTTP/1.1 424 Failed Dependency\r\nConnection: close\r\nContent-Length: {len(body)}"
    with client, suppress(OSError):
        client.settimeout(5)
        client.recv(2**16)
        client.sendall(f"{head}\r\n\r\n".encode() + body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="where the objects are kept")
    parser.add_argument("--samples", type=Path, required=True, help="a folder for each bucket")
    parser.add_argument("--bundle", default="", help="an offline bundle that may hold MinIO")
    options = parser.parse_args()
    account = Account("", "", os.environ["MINIO_ROOT_USER"], os.environ["MINIO_ROOT_PASSWORD"])
    bundle = Path(options.bundle) if options.bundle else None
    server = SharedServer(options.folder, options.samples, account, bundle)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        serve(options.port, server)
    finally:
        server.stop()


if __name__ == "__main__":
    main()
