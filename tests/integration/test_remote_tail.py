"""`logs --tail` of a run behind a host's agent prints what the whole log would give, from less."""

import pytest

from tests.agents import count_bytes
from tests.conftest import wait_for
from tests.integration.jobs import script_job
from trainops.cli import runs, show
from trainops_supervisor import agent, tree

LINES = 60_000
SCRIPT = f"""
print("".join(f"{{me}} {{n}} ".ljust(99, ".") + "\\n" for n in range({LINES})), end="")
print("模型 10%\\r模型 20%\\r\\nready", flush=True)
wait("go")
print("done")
save("model" if me == "chief-0" else me)
wait("worker-0")
"""
SOURCES = ("chief-0", "worker-0")
LITTLE = 50_000
"""Bytes, with the record and the launch's state. Each log has 6 MB."""


class Run:
    def __init__(self, cli, monkeypatch, capsys):
        work = cli.folder / "work"
        hosts = f"server ansible_connection=local\n[all:vars]\ntrainops_work_dir={work}\n"
        self.env = str(cli.write("site", {"hosts": hosts}) / "hosts")
        job = script_job(cli, SCRIPT, replicas={"chief": 1, "worker": 1})
        self.id = cli.json("deploy", "--job", job, "--env", self.env, "--detach")["id"]
        [self.there] = work.glob("*/runs/*")
        logs = [self.there / f"logs/{source}.log" for source in SOURCES]
        wait_for(lambda: all(p.exists() and p.read_bytes().endswith(b"ready\n") for p in logs))
        monkeypatch.setenv("TRAINOPS_HOME", str(cli.home))
        self.sizes, self._capsys = count_bytes(monkeypatch), capsys

    def logs(self, **options):
        self.sizes.clear()
        assert runs.logs.body.__wrapped__(self.id, env=self.env, **options) == 0
        return self._capsys.readouterr().out.splitlines()


@pytest.fixture
def run(cli, monkeypatch, capsys):
    return Run(cli, monkeypatch, capsys)


def of(source, lines):
    return [line for line in lines if line.startswith(f"{source} | ")]


def test_only_the_tail_is_sent_and_the_whole_log_can_still_be_read(cli, run):
    going = run.logs(tail="5")
    assert sum(run.sizes) < LITTLE
    (run.there / "output/go").touch()
    wait_for(lambda: cli.json("status", "last", "--env", run.env)["state"] == "succeeded")
    ended = run.logs(tail="2")
    assert sum(run.sizes) < LITTLE
    assert run.logs(tail="0") == []
    long = run.logs(tail=str(LINES - 10_000), role="worker")
    assert agent.MOST_BYTES < sum(run.sizes) < 100 * LINES

    whole = run.logs()

    assert sum(run.sizes) > 200 * LINES
    assert long == of("worker-0", whole)[10_000 - LINES :]
    for source in SOURCES:
        assert len(of(source, whole)) == LINES + 4
        assert of(source, going) == of(source, whole)[-6:-1]
        assert of(source, ended) == of(source, whole)[-2:]
    assert run.logs(tail="2") == ended


def test_a_followed_tail_goes_on_with_every_new_line(run, monkeypatch):
    def lines_then_go(*args, lines=show.lines):
        lines(*args)
        (run.there / "logs/late.log").write_text("one\ntwo\n")
        (run.there / "output/go").touch()

    monkeypatch.setattr(show, "lines", lines_then_go)

    printed = run.logs(tail="1", follow=True)

    assert of("chief-0", printed) == ["chief-0 | ready", "chief-0 | done"]
    assert of("worker-0", printed) == ["worker-0 | ready", "worker-0 | done"]
    assert of("late", printed) == ["late | one", "late | two"]
    assert sum(run.sizes) < 20 * LITTLE  # Each poll brings the reports that have changed.


def test_a_tail_that_finds_the_run_lost_records_its_last_lines(cli, run):
    tree.kill_all(cli.processes)
    (run.there / "logs/supervisor.log").write_text("earlier\n" * 100_000 + "a\nb\nc\nd\ne\n")

    assert run.logs(tail="1", role="supervisor") == ["supervisor | e"]

    assert sum(run.sizes) < LITTLE
    assert cli.json("status", "last", "--env", run.env)["last_lines"] == list("abcde")


def test_a_log_that_is_only_in_the_copy_still_has_a_tail(run):
    run.logs(role="supervisor")
    (run.there / "logs/worker-0.log").unlink()
    with (run.there / "logs/chief-0.log").open("a") as log:
        log.write("newer\n")

    printed = run.logs(tail="1")

    assert of("chief-0", printed) == ["chief-0 | newer"]
    assert of("worker-0", printed) == ["worker-0 | ready"]
