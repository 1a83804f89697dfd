"""1 GiB to and from MinIO on loopback, against boto3 and s5cmd, and the cost of a killed push.

Each is timed as a whole command, so ours includes reading the inventory.
"""

import filecmp
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.figure import MIB, ROOT, Figure, random_file, sized
from benchmarks.timing import INVOKE, cost, run
from trainops.lab import minio, parts
from trainops.remote.ports import free_ports
from trainops_store.account import Account
from trainops_store.address import parse
from trainops_store.bucket import Bucket
from trainops_store.checksums import PART_SIZE
from trainops_store.workers import CONCURRENCY

SIZE = sized(1024, 96) * MIB
ROUNDS = sized(5, 1)
URL = "s3://scratch/model.bin"
BOTO = """
import sys, boto3
endpoint, way, path = sys.argv[1:]
s3 = boto3.client("s3", endpoint_url=endpoint)
if way == "push":
    s3.upload_file(path, "scratch", "model.bin")
else:
    s3.download_file("scratch", "model.bin", path)
"""


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="trainops-") as name, _minio(Path(name)) as account:
        model, copy = Path(name, "model.bin"), Path(name, "copy.bin")
        random_file(model, SIZE)
        env = _variables(account, Path(name))
        results = defaultdict(list)
        for _ in range(ROUNDS):
            for tool, commands in _commands(account, model, copy).items():
                for way, command in zip(("push", "pull"), commands, strict=True):
                    os.sync()  # Or a command pays for what was written before it.
                    results[tool, way].append(cost(*command, env=env))
                if not filecmp.cmp(model, copy, shallow=False):
                    sys.exit(f"{tool} did not bring {model} back bit for bit")
                copy.unlink()
                with Bucket(account, parse(URL)) as bucket:
                    bucket.delete(parse(URL))
        for way in ("push", "pull"):
            ours, boto, s5cmd = (
                [statistics.median(column) for column in zip(*results[tool, way], strict=True)]
                for tool in ("ours", "boto3", "s5cmd")
            )
            yield Figure(f"{way} 1 GiB against boto3", ours[0], boto[0], "s", "1.1x or less")
            target = "1.5x or less" if way == "pull" else "none"
            yield Figure(f"{way} 1 GiB against s5cmd", ours[0], s5cmd[0], "s", target)
            yield Figure(f"{way}'s peak memory against boto3", ours[1], boto[1], "MiB", "none")
        yield Figure(
            "sent twice by a push killed half way, against the parts in flight",
            _sent_twice(account, model, env) / MIB,
            CONCURRENCY * PART_SIZE / MIB,
            "MiB",
            "1x or less",
        )


@contextmanager
def _minio(folder: Path) -> Iterator[Account]:
    [port] = free_ports(1)
    account = Account(f"http://127.0.0.1:{port}", "us-east-1", "benchmark", os.urandom(16).hex())
    command, env = minio.command(f"127.0.0.1:{port}", folder), minio.variables(account)
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL) as process:
        try:
            minio.wait_until_ready(port, process)
            minio.seed(account, folder / "samples", folder)
            yield account
        finally:
            process.kill()


def _variables(account: Account, folder: Path) -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "TRAINOPS_HOME": str(folder / "home"),
        "AWS_ACCESS_KEY_ID": account.access_key,
        "AWS_SECRET_ACCESS_KEY": account.secret_key,
        **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), account.region),
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _inventory(account: Account, folder: Path) -> Path:
    names = ("endpoint", "access_key", "secret_key")
    settings = {f"trainops_store_{name}": getattr(account, name) for name in names}
    (folder / "bench.yml").write_text(json.dumps({"all": {"vars": settings}}))
    return folder / "bench.yml"


def _commands(account: Account, model: Path, copy: Path) -> dict[str, Sequence[Sequence[object]]]:
    """Each tool's push and pull."""
    env = ("--env", _inventory(account, model.parent))
    boto = (sys.executable, "-c", BOTO, account.endpoint)
    s5cmd = (parts.conda_programs("s5cmd", "s5cmd") / "s5cmd", "--endpoint-url", account.endpoint)
    return {
        "ours": [
            (INVOKE, "artifact.push", model, URL, *env),
            (INVOKE, "artifact.pull", URL, copy, *env),
        ],
        "boto3": [(*boto, "push", model), (*boto, "pull", copy)],
        "s5cmd": [(*s5cmd, "cp", model, URL), (*s5cmd, "cp", URL, copy)],
    }


def _sent_twice(account: Account, model: Path, env: dict[str, str]) -> int:
    """Bytes beyond the file's size, counted on the way to the store, headers and all."""
    port, is_half_way = int(account.endpoint.rpartition(":")[2]), threading.Event()
    counts: list[list[int]] = []

    def copy(source: socket.socket, target: socket.socket, tally: list[int]) -> None:
        with suppress(OSError):
            while chunk := source.recv(MIB):
                tally[0] += len(chunk)
                if sum(each[0] for each in counts) > SIZE / 2:
                    is_half_way.set()
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    def serve(listener: socket.socket) -> None:
        while True:
            client, store = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            counts.append([0])
            for ends in ((client, store, counts[-1]), (store, client, [0])):
                threading.Thread(target=copy, args=ends, daemon=True).start()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    counted = account._replace(endpoint=f"http://127.0.0.1:{listener.getsockname()[1]}")
    command = [str(INVOKE), "artifact.push", str(model), URL]
    command += ["--env", str(_inventory(counted, model.parent))]
    with subprocess.Popen(command, env=env, cwd=ROOT) as first:
        while not is_half_way.wait(0.1):
            if first.poll() is not None:
                sys.exit("the push ended before it could be killed")
        first.kill()
    run(*command, env=env)
    return sum(each[0] for each in counts) - SIZE
