"""What is read, and what is not, when there are many records or a long log."""

import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents import InProcess
from tests.conftest import ROOT
from trainops.runners.remote_folder import RemoteFolder
from trainops.runs import curves
from trainops.runs.logs import LogReader
from trainops.runs.store import RunStore
from trainops.runs.tails import Tails
from trainops_supervisor import folder, log_tail

MODEL = RunStore(ROOT / "tests/fixtures/format-1").load("nightly")
PIECES = st.lists(st.sampled_from(["a", "loss", "模", "\n", "\r", "\r\n"])).map("".join)


@pytest.fixture
def store(tmp_path):
    """Its ids sort against their age, and the oldest was made on a whole second."""
    store, first = RunStore(tmp_path), MODEL.created.replace(microsecond=0)
    for number in range(6):
        changes = {"id": f"run-{9 - number}", "job": "ab"[number % 2]}
        changes["created"] = first + timedelta(seconds=number / 4)
        store.save(MODEL.model_copy(update=changes))
    return store


def ids(records):
    return [record.id for record in records]


def test_the_newest_are_chosen_by_age_and_job(store):
    assert store.ids() == [f"run-{number}" for number in range(4, 10)]
    assert ids(store.records("a", limit=2)) == ["run-5", "run-7"]


def test_only_the_chosen_and_the_changed_are_read(store, monkeypatch):
    store.ids()
    store.save(store.load("run-8").model_copy(update={"state": "running"}))
    opened, read, load = [], folder.read, store.load
    monkeypatch.setattr(folder, "read", lambda path: opened.append(path) or read(path))
    monkeypatch.setattr(store, "load", lambda name: opened.append(name) or load(name))

    assert ids(store.active_runs(MODEL.request.fingerprint)) == ["run-8"]
    assert ids(store.records(limit=1)) == ["run-4"]

    others = [name for name in opened if not name.endswith("catalog.json")]
    assert others == [str(store.folder("run-8") / "run.json"), "run-8", "run-4"]
    assert store.active_runs("another request") == []


@pytest.mark.parametrize("text", ["", "[1]", '{"format": 1, "runs": {"x": 3}}', '{"format": 2}'])
def test_a_damaged_catalog_is_made_again(store, text):
    (store.root / "catalog.json").write_text(text)
    assert store.find("last").id == "run-4"
    assert len(json.loads((store.root / "catalog.json").read_text())["runs"]) == 6


def test_last_passes_over_records_that_are_gone_damaged_or_too_new(store):
    store.ids()
    (store.folder("run-4") / "run.json").unlink()
    (store.folder("run-5") / "run.json").write_text("{")
    folder.write(
        str(store.folder("run-6") / "run.json"), store.load("run-6").as_json() | {"format": 9}
    )
    assert store.find("last").id == "run-7"
    assert len(store.unreadable) == 2


@given(PIECES, st.integers(0, 6), st.integers(1, 9))
def test_a_tail_has_the_last_lines_wherever_the_reads_fall(tmp_path_factory, text, count, chunk):
    path = tmp_path_factory.mktemp("logs") / "chief-0.log"
    path.write_bytes(text.encode())
    reader = LogReader(path.parent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_tail, "CHUNK", chunk)
        reader.skip_to_end(but=count)
    lines = [line for batch in reader.read(is_complete=True) for line in batch.lines]
    assert lines == (text.splitlines()[-count:] if count else [])


@given(PIECES, PIECES, PIECES, st.integers(0, 6))
def test_a_remote_tail_reads_as_the_whole_log_does(tmp_path_factory, copied, there, later, count):
    top = tmp_path_factory.mktemp("tail")
    for name in ("there/logs", "here/logs", "tails"):
        (top / name).mkdir(parents=True)
    (top / "here/logs/chief-0.log").write_bytes(copied.encode())
    (log := top / "there/logs/chief-0.log").write_bytes((copied + there).encode())
    tails = Tails(top / "tails", lambda _: count)
    tails.take_from(top / "here/logs")
    remote = RemoteFolder(InProcess(), str(top / "there"), top / "here", tails)
    remote.sync(1, with_logs=True)
    ours, whole = LogReader(tails.folder), LogReader(log.parent)
    for reader in (ours, whole):
        reader.skip_to_end(but=count)

    log.write_bytes((copied + there + later).encode())
    remote.sync(1, with_logs=True, has_ended=True)

    assert list(ours.read(is_complete=True)) == list(whole.read(is_complete=True))


@given(st.lists(PIECES))
def test_marked_lines_keep_their_numbers_across_batches(texts):
    lines = enumerate((line for text in texts for line in text.split("\n")), start=1)
    expected = [(number, line) for number, line in lines if "oss" in line or "模" in line]
    assert list(curves._marked(texts, ["oss", "模"])) == expected


def test_a_poll_brings_only_the_state_that_the_copy_lacks(tmp_path):
    there, here = (folder.Launch(str(tmp_path / name), 1) for name in ("there", "here"))
    folder.write(there.plan, {"job": "模型"})
    folder.write(there.report("chief-0"), {"beat": 1})

    def poll():
        agent = InProcess()
        RemoteFolder(agent, there.run_dir, tmp_path / "here").sync(1, with_logs=False)
        replies = agent.replies
        return sorted(name.rpartition("/")[2] for reply in replies for name in reply["state"])

    assert poll() == ["chief-0.json", "plan.json"]
    folder.write(there.report("chief-0"), {"beat": 2})
    assert poll() == ["chief-0.json"]
    assert folder.read(here.report("chief-0")) == {"beat": 2}
    folder.write(here.plan, {"job": "an earlier run of this name"})
    assert poll() == ["plan.json"]
