"""What really happened in a round, seen without trainops: on the NAS, in MinIO and with kubectl."""

import csv
import gzip
import hashlib
import json
import threading
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path

import boto3

from tests.conftest import ROOT
from trainops.lab import credentials, layout

REPLICAS = ("chief-0", "worker-0")


@cache
def right_answer():
    with gzip.open(ROOT / "samples/tables/demo/census_test.csv.gz", "rt") as table:
        ages = sum(int(row["age"]) for row in csv.DictReader(table))
    labels = (ROOT / "samples/buckets/samples/mnist/t10k-labels-idx1-ubyte.gz").read_bytes()
    return {"ages": ages, "labels": hashlib.sha256(labels).hexdigest()}


def from_store(address):
    s3 = boto3.client(
        "s3",
        endpoint_url=f"http://{layout.GATEWAY}:{layout.S3_PORT}",
        aws_access_key_id="lab-s3-id",
        aws_secret_access_key=credentials.password("s3"),
        region_name="us-east-1",
    )
    bucket, _, key = address.removeprefix("s3://").partition("/")
    try:
        return json.load(s3.get_object(Bucket=bucket, Key=key)["Body"])
    except s3.exceptions.NoSuchKey:
        return None


def read(path):
    try:
        return json.loads(Path(path).read_text())
    except (OSError, ValueError):
        return None


class Witness:
    """Watches the checkpoints for as long as it is open. `broken` has every broken promise."""

    def __init__(self, site, name):
        self.site, self.root, self.name = site, site.root, name
        self._suffered = []
        self.model = {"round": name, **right_answer()}
        self.broken = []
        self._seats = layout.NAS / "drill" / name
        self._tokens = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._seats.mkdir(parents=True)
        for replica in REPLICAS:
            (self._seats / replica).touch(), (self._seats / replica).chmod(0o666)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._thread.join()

    @contextmanager
    def watching(self, fault):
        self._suffered.append(fault)
        if self.site.trains_through_faults:
            (self._seats / "go on").touch()
        try:
            yield
        finally:
            (self._seats / "go on").unlink(missing_ok=True)

    def require(self, holds, promise, detail):
        if not holds and (line := f"{promise}: {detail}") not in self.broken:
            self.broken.append(line)

    def hear_success(self, run):
        """A command has exited 0, and printed this."""
        model = read(f"{run.get('output_dir')}/model.json")
        is_true = run.get("state") == "succeeded" and model == self.model
        self.require(is_true, "false success", f"{run.get('id')} came here with {model}")

    def hear_failure(self, run, retries, log):
        """A command has exited 1, and printed this."""
        could_go_on = self.site.could_go_on(run, retries, self._suffered)
        order = read(self.root / f"runs/{run.get('id')}/launches/{run.get('launch')}/order.json")
        has_begun = (order or {}).get("started")
        self.require(not (could_go_on and has_begun), "ended a run that could go on", f"see {log}")

    def audit(self, is_named):
        """Once a command has succeeded."""
        records = self._records()
        self.require(self._tokens, "lost checkpoint", "none was ever seen")
        for run in records:
            self.require(run["ended"], "left running", f"{run['id']} is {run['state']}")
            if run["state"] == "succeeded":
                self._audit_success(run)
        latest = self.root / "latest" / self.name
        self.require(read(latest / "model.json") == self.model, "false success", "in latest/")
        # A frozen process keeps its lock until it thaws, even if it has been killed meanwhile.
        was_frozen = any(f.kind == "a node frozen" and f.seconds > 15 for f in self._suffered)
        for twin in self.root.glob(f"runs/{self.name}*/output/*.twin"):
            is_excused = was_frozen and self.site.trains_through_faults
            self.require(is_excused, "second copy", f"two of {twin.stem} trained at once")
        for replica in REPLICAS:
            turns = [who for who, _ in groupby((self._seats / replica).read_text().split())]
            detail = f"a {replica} wrote after the next had begun"
            self.require(len(turns) == len(set(turns)), "second copy", detail)
        for log in self.root.glob(f"runs/{self.name}*/logs/supervisor.log"):
            has_cost = self.site.has_drain_cost_a_retry(log.read_text())
            self.require(not has_cost, "a drain cost a retry", log)
        self.require(len(records) == 1 or not is_named, "second copy", "one name, several records")
        for first, second in pairwise(records):
            is_after = first["ended"] and _time(first["ended"]) <= _time(
                second["launched"] or second["created"]
            )
            self.require(is_after, "second copy", f"{second['id']} began during {first['id']}")

    def _audit_success(self, run):
        here = read(self.root / "runs" / run["id"] / "output/model.json")
        self.require(here == self.model, "false success", f"{run['id']} has {here} on the NAS")
        stored = from_store(f"{run['output_uri']}model.json")
        self.require(stored == self.model, "false success", f"{run['id']} has {stored} in S3")
        for replica in REPLICAS:
            name = f"{replica}.checkpoint"
            kept = read(self.root / "runs" / run["id"] / "output" / name)
            is_stored = kept and from_store(f"{run['output_uri']}{name}") == kept
            self.require(is_stored, "lost checkpoint", f"S3 lacks the last {name} of {run['id']}")

    def _records(self):
        records = [run for run in self.site.records() if self.name in run["id"]]
        self.require(records, "unreadable record", "there is none")
        return sorted(records, key=lambda run: _time(run["launched"] or run["created"]))

    def _watch(self):
        while not self._closed.wait(0.05):
            found = self.root.glob(f"runs/{self.name}*/output/*.checkpoint")
            for path in {*found, *self._tokens}:
                before, now = self._tokens.get(path, []), (read(path) or {}).get("tokens", [])
                goes_on = now and now[: len(before)] == before
                self.require(goes_on, "lost checkpoint", f"{path} after step {len(before)}")
                self._tokens[path] = now


def _time(text):
    return datetime.fromisoformat(text)
