"""A stand-in store that records what goes over the wire, and folders to push and pull."""

import random
import socket

import pytest

from tests.recording_store import BUCKET, RecordingStore
from trainops_store import http_client
from trainops_store.address import parse
from trainops_store.transfer import pull, push

PART = 8 * 2**20
LARGE = random.Random(1).randbytes(2 * PART + 5)
AT = parse(f"s3://{BUCKET}/run")


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    look_up = socket.getaddrinfo

    def guarded(host, *rest):
        assert host == "127.0.0.1"
        return look_up(host, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setattr(http_client, "PAUSES", (0,) * len(http_client.PAUSES))


class Bench:
    def __init__(self, folder, store):
        self.store, self.account = store, store.account
        self.source, self.target, self.state = (folder / n for n in ("source", "target", "state"))
        self.source.mkdir()

    def write(self, files):
        for name, content in files.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_bytes(content)

    def push(self, address=AT, **options):
        return push(self.account, self.source, address, self.state, **options)

    def pull(self, address=AT):
        return pull(self.account, address, self.target, self.state)

    def pulled(self):
        files = (path for path in self.target.rglob("*") if path.is_file())
        return {str(path.relative_to(self.target)): path.read_bytes() for path in files}

    def once(self, matches, answer):
        """Play a fault on the first request that matches."""
        left = [answer]
        self.store.fault = lambda r: matches(r) and left and left.pop()(r)


@pytest.fixture
def bench(tmp_path, request):
    store = RecordingStore(getattr(request, "param", "s3"))
    yield Bench(tmp_path, store)
    store.close()
