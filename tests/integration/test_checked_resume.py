"""Retries and `resume` after a kill in the middle of a save, on one folder and on one a host."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from tests import checkpoints
from tests.checkpoints import archive, cut, trainer, write
from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.supervisors import Supervisors
from trainops.plan import Channel
from trainops.remote.ports import free_ports
from trainops_supervisor import folder, relay
from trainops_supervisor.checkpoints import copying
from trainops_supervisor.checkpoints.choosing import Choice

TRAINER = """
import checkpoints
given = os.environ["TRAINOPS_CHECKPOINT"]
assert sys.argv[1:] == (["--resume", given] if given else []), sys.argv
found = sorted(out.glob("checkpoint-*"))
assert given == (str(found[-1]) if found else "")
first = json.loads(Path(given, "trainer_state.json").read_text())["global_step"] if given else 0
for step in range(first + 1, 41):
    print("step", step, "loss", 1 / step)
    if step % 10 == 0:
        checkpoints.write(out, checkpoints.trainer(step))
    if step == 30 and not given:
        checkpoints.cut(out / "checkpoint-30/optimizer.pt")
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("retries", [0, 1])
def test_a_run_goes_on_from_its_last_whole_checkpoint(cli, retries):
    arguments = ["--resume", "${checkpoint}"]
    job = script_job(cli, TRAINER, retries=retries, args=arguments, outputs=["checkpoint-*"])
    shutil.copy(checkpoints.__file__, job)
    if not retries:
        cli("deploy", "--job", job, status=1)
    run = cli.json(*(["deploy", "--job", job] if retries else ["resume", "last"]))

    launch, attempt = (1, 2) if retries else (2, 1)
    assert (run["state"], run["steps_lost"]) == ("succeeded", 10)
    where = {"launch": launch, "attempt": attempt, "checkpoint": "checkpoint-20", "step": 20}
    assert run["resumes"] == [where | {"steps_lost": 10, "set_aside": ["checkpoint-30"]}]
    aside = f"*/runs/*/set-aside/launch-{launch}-attempt-{attempt}/checkpoint-30/optimizer.pt"
    assert [path.stat().st_size for path in cli.home.glob(aside)] == [len(archive()) * 2 // 3]
    assert "checkpoint-20, at step 20; 10 steps were lost" in cli("logs", "last").stdout
    assert "from checkpoint-20; steps lost: 10" in cli("status", "last").stdout


def test_a_param_named_checkpoint_is_still_the_jobs_own(cli):
    keys = {"args": ["${checkpoint}", "$${checkpoint}"], "params": {"checkpoint": None}}
    job = script_job(cli, "save(text=sys.argv[1:])", **keys)
    assert "has no value" in cli("deploy", "--job", job, status=2).stderr
    cli("deploy", "--job", job, "--param", "checkpoint=bert")
    (model,) = cli.home.glob("*/runs/*/output/model")
    assert model.read_text() == "['bert', '${checkpoint}']"


class Hosts(Supervisors):
    """A resumed launch. worker-0 leads, and the two others share a folder on another host."""

    def __init__(self, top, is_strict=True):
        channel = Channel("127.0.0.1", *free_ports(1), "127.0.0.1", ["worker-1", "worker-2"])
        script = 'echo "${TRAINOPS_CHECKPOINT##*/}" >"given-$ME"; echo weights >model'
        earlier = {"label": "launch 0", "outcome": "failed", "metrics": {"step": 35}}
        super().__init__(
            top, script, channel=channel, earlier=earlier, strict_checkpoints=is_strict
        )
        self.other = top / "other/runs/run/output"
        shutil.copytree(self.launch.run_dir, self.other.parent)

    def start_all(self):
        there = folder.Launch(str(self.other.parent), 1)
        plan = replace(self.plan, output_dir=str(self.other), work_dir=str(self.other))
        self.start("worker-0")
        wait_for(lambda: folder.exists(self.launch.plan))
        folder.write(str(self.plan_file), plan.as_json())
        self.start("worker-1", "worker-2", run_dir=there.run_dir)

    def run(self):
        """Return the checkpoint that each replica was given."""
        self.start_all()
        assert self.verdict() == ("succeeded", 1), self.failure
        given = [*self.output.glob("given-*"), *sorted(self.other.glob("given-*"))]
        return [path.read_text().strip() for path in given]


def of_rank_1(files):
    return {name: data for name, data in files.items() if name.endswith("_1.pth")}


def test_hosts_with_their_own_folders_all_begin_at_the_leads_checkpoint(tmp_path):
    with Hosts(tmp_path) as hosts:
        for files in map(trainer, (10, 20, 30)):
            write(hosts.output, {n: files[n] for n in files.keys() - of_rank_1(files).keys()})
            write(hosts.other, of_rank_1(files))
        write(hosts.other, of_rank_1(trainer(40)))
        cut(hosts.other / "checkpoint-30/rng_state_1.pth")

        assert hosts.run() == ["checkpoint-20"] * 3
        assert {name: (hosts.other / name).read_bytes() for name in trainer(20)} == trainer(20)
        for output in (hosts.output, hosts.other):
            assert max(output.glob("checkpoint-*")).name == "checkpoint-20"
        assert len(list(hosts.other.parent.glob("set-aside/*/checkpoint-[34]0"))) == 2
        assert "rng_state_1.pth is cut short on another host" in hosts.log("supervisor")
        assert "15 steps were lost" in hosts.log("supervisor")


@pytest.mark.parametrize("theirs", [None, archive(step=10), archive(step=20)[:40]])
def test_a_file_that_is_saved_in_place_is_the_leads_on_every_host(tmp_path, theirs):
    name = "snapshot-" + "x" * 240 + ".pt"
    with Hosts(tmp_path) as hosts:
        write(hosts.output, {name: archive(step=20)})
        write(hosts.other, {name: theirs} if theirs else {}, {"model_1.pt": archive()})

        assert hosts.run() == [name] * 3
        assert (hosts.other / name).read_bytes() == archive(step=20)
        assert (hosts.other / "model_1.pt").exists()


def test_when_the_lead_has_none_no_host_has_one(tmp_path):
    with Hosts(tmp_path) as hosts:
        write(hosts.output, {"snapshot.pt": archive(step=20)[:40]})
        write(hosts.other, {"snapshot.pt": archive(step=10)})

        assert hosts.run() == [""] * 3
        assert not (hosts.other / "snapshot.pt").exists()
        notes = json.loads(folder.read_bytes(hosts.launch.order))["resumes"]
        assert [(each["checkpoint"], each["steps_lost"]) for each in notes] == [(None, 35)]


def test_the_hosts_of_other_frameworks_keep_their_own_files(tmp_path):
    with Hosts(tmp_path, is_strict=False) as hosts:
        write(hosts.output, {"step-20.pt": archive()})
        write(hosts.other, {"step-30.pt": archive()})

        assert hosts.run() == ["step-20.pt", "", ""]
        assert [path.name for path in hosts.other.glob("*.pt")] == ["step-30.pt"]


def test_a_host_that_cannot_take_the_checkpoint_does_not_start_without_it(tmp_path):
    with Hosts(tmp_path) as hosts:
        write(hosts.output, {"saves/step-20.pt": archive()})
        write(hosts.other, {"saves": b"a file, where the lead has a folder"})
        hosts.start_all()

        assert hosts.verdict() == ("replica_failed", 1)
        assert "the checkpoint could not be copied here" in hosts.failure["last_lines"][0]
        assert not list(hosts.other.glob("given-*"))


def test_the_lead_serves_only_the_checkpoint_and_only_for_the_runs_token(tmp_path):
    write(tmp_path, {"step-20.pt": archive(), "notes.txt": b"private"})
    with copying.Server("127.0.0.1", b"key", str(tmp_path)) as server:
        server.offered = copying.offer(Choice(str(tmp_path), {}, True))

        def fetch(key, name, size):
            with closing(relay.Connection(server.server_address, key, "worker-1")) as connection:
                connection.ask({})
                connection.ask({"files": [name]})
                return connection.read(size)

        assert fetch(b"key", "step-20.pt", len(archive())) == archive()
        for key, name in ((b"another", "step-20.pt"), (b"key", "notes.txt")):
            with pytest.raises(ConnectionError):
                fetch(key, name, 1)
