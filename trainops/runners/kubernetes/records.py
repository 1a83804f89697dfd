"""Run records in ConfigMaps, where a colleague can find them. The folder here is only a copy."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from trainops import paths
from trainops.errors import InputError
from trainops.remote.kubectl import OURS, Kubectl, KubectlError
from trainops.runs.record import Record
from trainops.runs.store import RunStore, parse

LABEL = "trainops/record"
CREATED = "trainops/created"
JOB = "trainops/job-digest"
MOST_BY_NAME = 200
"""kubectl makes a request for each name. Past this many, a list of them all is quicker."""


class ClusterStore(RunStore):
    def __init__(self, kubectl: Kubectl) -> None:
        super().__init__(paths.home() / kubectl.cluster.environment.name)
        self.kubectl = kubectl
        self._maps: dict[str, dict[str, Any]] = {}

    def has(self, run_id: str) -> bool:
        found = self.kubectl.get("configmap", _name(run_id))
        if found:
            self._maps[run_id] = found
        return found is not None

    def ids(self, job: str | None = None) -> list[str]:
        """List names and labels only, so that the API server sends no ConfigMap's data."""
        options = (f"--selector={LABEL}", f"--label-columns={CREATED},{JOB}", "--no-headers")
        table = self.kubectl.run("get", "configmaps", *options, "--request-timeout=15s")
        rows = [line.split() for line in table.splitlines()]
        # Between the name and the labels are the columns DATA and AGE.
        labels = {row[0].removeprefix(_name("")): row[3:] for row in rows}
        if any(len(pair) != 2 for pair in labels.values()):  # Saved by an earlier trainops.
            for run_id in self._list(f"{LABEL},!{CREATED}"):
                with suppress(InputError):
                    labels[run_id] = list(_sorting_labels(self.load(run_id)).values())
        known = {run_id: pair for run_id, pair in labels.items() if len(pair) == 2}
        wanted = None if job is None else _digest(job)
        chosen = [(int(c), run_id) for run_id, (c, j) in known.items() if wanted in (None, j)]
        return [*labels.keys() - known, *(run_id for _, run_id in sorted(chosen, reverse=True))]

    def load(self, run_id: str) -> Record:
        """Return the record as this command last read or wrote it."""
        if run_id not in self._maps and not self.has(run_id):
            raise InputError.at(run_id, "its record has been deleted", "Deploy the job again.")
        text = self._maps[run_id].get("data", {}).get("run.json", "")
        return self.with_collected_output(parse(text, f"configmap {_name(run_id)}"))

    def active_runs(self, fingerprint: str) -> list[Record]:
        """Return them oldest first, in an order that every command agrees on."""
        ids = self._list(f"{LABEL}=going,trainops/fingerprint={fingerprint[:63]}")
        ids.sort(key=lambda run_id: int(self._maps[run_id]["metadata"]["resourceVersion"]))
        records = []
        for run_id in ids:
            with suppress(InputError):  # `runs` names a damaged one.
                records.append(self.load(run_id))
        return sorted(records, key=lambda record: record.state == "pending")

    def manifests(self, run_id: str) -> str:
        return str(self._maps[run_id]["data"]["manifests.yml"])

    def save(self, record: Record, manifests: str | None = None) -> bool:
        """Save the record. Return False if another command saved it since we read it."""
        known = self._maps.get(record.id)
        item = config_map(record, manifests or self.manifests(record.id))
        if known:
            item["metadata"]["resourceVersion"] = known["metadata"]["resourceVersion"]
        verb = "replace" if known else "create"
        try:
            stored = self.kubectl.run(
                verb, "--filename=-", "--validate=false", "-ojson", stdin=json.dumps(item)
            )
        except KubectlError as error:
            if not any(sign in str(error) for sign in ("Conflict", "AlreadyExists")):
                raise
            self.has(record.id)
            return False
        self._maps[record.id] = json.loads(stored)
        return True

    def discard(self, run_id: str) -> None:
        """Delete a record that lost a race, and so started nothing."""
        self.kubectl.run("delete", "configmap", _name(run_id))

    def _fetched(self, ids: Sequence[str]) -> AbstractContextManager[None]:
        if len(ids) > MOST_BY_NAME:
            self._list(LABEL)
        elif len(ids) > 1:
            names = map(_name, ids)
            text = self.kubectl.run("get", "configmaps", *names, "--ignore-not-found", "-ojson")
            self._keep(json.loads(text)["items"] if text.strip() else [])
        return nullcontext()

    def _list(self, selector: str) -> list[str]:
        return self._keep(self.kubectl.items("configmaps", f"--selector={selector}"))

    def _keep(self, items: list[dict[str, Any]]) -> list[str]:
        found = {item["metadata"]["name"].removeprefix(_name("")): item for item in items}
        self._maps |= found
        return list(found)


def config_map(record: Record, manifests: str) -> dict[str, Any]:
    labels = {
        LABEL: "ended" if record.is_final else "going",
        "trainops/fingerprint": record.request.fingerprint[:63],
        **_sorting_labels(record),
    }
    metadata = {"name": _name(record.id), "labels": OURS | labels}
    data = {
        "run.json": json.dumps(record.as_json() | {"output_dir": None}, indent=2),
        "manifests.yml": manifests,
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _sorting_labels(record: Record) -> dict[str, str]:
    return {CREATED: str(round(record.created.timestamp() * 1e6)), JOB: _digest(record.job)}


def _digest(job: str) -> str:
    """Hash a job's name, which may be any text, into a label's value."""
    return hashlib.sha256(job.encode(errors="surrogateescape")).hexdigest()[:16]


def _name(run_id: str) -> str:
    return f"trainops-run.{run_id}"
