"""GPUs on this machine, which are the stand-in's. tests/gpu has a real one."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.conftest import ROOT, wait_for
from tests.integration.jobs import output_file, script_job
from tests.nvidia_hosts import Cards
from trainops_nvidia import survey
from trainops_nvidia.cards import Unreadable
from trainops_supervisor import card_check

RESERVE = ("--set", "trainops_reserve_gpus=true")
SHOW = 'save(me, os.environ.get("CUDA_VISIBLE_DEVICES")); me == "chief-0" and save()\n'


@pytest.fixture
def cards(cli, tmp_path, monkeypatch):
    cards = Cards(tmp_path / "bin", tmp_path / "state", "cards=4")
    monkeypatch.setenv("PATH", f"{cards.programs}:{os.environ['PATH']}")
    cli.env["PATH"] = os.environ["PATH"]
    cli.env.pop("CUDA_VISIBLE_DEVICES", None)
    return cards


def seen(run):
    return {path.name: path.read_text() for path in Path(run["output_dir"]).glob("*-[0-9]")}


@pytest.mark.parametrize("driver", ["580.65.06", "418.87.01"])
def test_status_shows_each_fault_even_when_a_lost_card_fails_the_whole_query(cli, cards, driver):
    cards.switch(f"driver={driver}", "cards=6", "busy.0=42,43", "lost.1=1", "ecc.2=3")
    cards.switch("xid.3=13,79", "xid.4=31", "reset.5=1")

    (host,) = cli.json("gpu.status")["hosts"]

    assert host["driver"] == driver
    assert [(chip["id"], chip["health"], chip["pids"]) for chip in host["chips"]] == [
        (0, "Warning", [42, 43]),
        *((n, "Warning" if n == 4 else "Critical", []) for n in range(1, 6)),
    ]
    for chip, said in zip(
        host["chips"][1:], ("lost", "ECC", "Xid 79", "another", "reset"), strict=True
    ):
        assert said in chip["faults"][0]
    assert host["chips"][0]["compute_capability"] == ("9.0" if driver > "5" else None)


def test_a_driver_that_fails_is_named_by_status_and_stops_a_deploy(cli, cards):
    cards.switch("error=mismatch")
    job = script_job(cli, "save()", resources={"gpu": 1})
    assert "version mismatch" in cli("gpu.status", status=1).stderr
    assert "Reboot the host" in cli("deploy", "--job", job, *RESERVE, status=2).stderr
    assert cli.json("runs") == []


def test_a_hanging_nvidia_smi_is_given_up(cli, cards):
    cards.switch("error=hang")
    with pytest.raises(Unreadable, match="no answer in time"):
        survey.here(seconds=0.5)


def test_a_log_that_cannot_be_read_is_a_warning(cli, cards):
    cards.switch("dmesg=denied")
    cli.env.pop("SUDO_USER", None)
    (warning,) = cli.json("gpu.status")["warnings"]
    assert "Xids were not checked" in warning


def test_status_reads_a_file_that_powershell_saved(cli, tmp_path):
    text = (ROOT / "tests/fixtures/nvidia/cards.csv").read_text()
    (tmp_path / "saved.txt").write_text(text, encoding="utf-16", newline="\r\n")
    document = cli.json("gpu.status", "--from", tmp_path / "saved.txt")
    assert (document["driver"], document["chips"][0]["memory_total_mb"]) == ("570.86.15", 23034)
    assert "a busy one may look idle" in document["warnings"][0]
    (tmp_path / "saved.txt").write_text("No devices were found\n")
    assert "chips" not in cli.json("gpu.status", "--from", tmp_path / "saved.txt", status=2)


def test_each_replica_sees_its_own_cards_or_none_and_a_released_job_sees_all(cli, cards):
    cards.switch("busy.0=42")
    keys = {"replicas": {"chief": 1, "worker": 1, "evaluator": 1}}
    keys["resources"] = {"gpu": 1, "chief": {"gpu": 2}, "evaluator": {"gpu": 0}}
    job, uuids = script_job(cli, SHOW, **keys), cards.uuids

    assert seen(cli.json("deploy", "--job", job, *RESERVE)) == {
        "chief-0": ",".join(uuids[1:3]),
        "worker-0": uuids[3],
        "evaluator-0": "",
    }
    assert set(seen(cli.json("deploy", "--job", job)).values()) == {"None"}


def test_a_pytorch_job_needs_no_setting_and_stays_within_the_shells_cards(cli, cards):
    def planned(**resources):
        keys = {"framework": "pytorch", "entry": "train.py", "resources": resources}
        plan = cli.json("deploy", "--dry-run", "--job", script_job(cli, "", **keys))["plan"]
        return (plan["env"] | plan["replicas"][0]["env"])["CUDA_VISIBLE_DEVICES"]

    cli.env["CUDA_VISIBLE_DEVICES"] = "3,1"
    assert (planned(gpu=2), planned()) == (f"{cards.uuids[3]},{cards.uuids[1]}", "")


def test_a_job_that_waiting_cannot_help_is_told_what_is_wrong_with_each_card(cli, cards):
    cards.switch("remap.0=pending", "mig.1=1", "used.2=70000")
    cli.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    job = script_job(cli, "save()", resources={"gpu": 2})

    said = cli("deploy", "--job", job, *RESERVE, "--wait", status=2).stderr

    assert "0 Critical (a row of its memory waits to be remapped); 1 in MIG mode; " in said
    assert "2 held by a process that uses 70000 MiB; 3 not in this shell's CUDA_" in said
    cards.switch("clear", "fabric=waiting")
    assert "fabric manager" in cli("check", "--job", job, *RESERVE, status=2).stderr


def test_a_run_holds_its_cards_to_its_end_and_another_waits_for_them(cli, cards):
    first = script_job(cli, "save('begun'); wait('never')", "first", resources={"gpu": 3})
    second = script_job(cli, SHOW, "second", resources={"gpu": 2})
    held = cli.json("deploy", "--job", first, *RESERVE, "--detach")["id"]
    output_file(cli, "begun")

    assert f"0,1,2 taken by run {held}" in cli("deploy", "--job", second, *RESERVE, status=2).stderr
    with cli.start("deploy", "--job", second, *RESERVE, "--wait", "--json") as waiting:
        top = wait_for(lambda: (found := cli.json("top"))["waiting"] and found)
        cli("stop", held)
        run = json.loads(waiting.communicate()[0])

    assert [(node["used"]["cards"], node["total"]["cards"]) for node in top["nodes"]] == [(3, 4)]
    assert top["runs"][0]["holds"]["cards"] == 3
    assert seen(run) == {"chief-0": ",".join(cards.uuids[:2])}


def test_a_host_can_ask_whether_its_cards_are_still_healthy_and_free(cards):
    uuids = cards.uuids
    assert card_check.problems(uuids) == []
    cards.switch("busy.0=42", "lost.1=1", "xid.2=48")
    assert card_check.problems(uuids) == [
        "card 0 is held by process 42",
        f"card {uuids[1]} is lost",
        "card 2: the kernel's log has Xid 48 (double-bit ECC error)",
    ]


def test_the_survey_runs_on_python_3_6(cards, python_with):
    cards.switch("lost.0=1", "driver=418.87.01")
    script = "from trainops_supervisor.card_check import *; print(problems(['GPU-x']))"
    script += "; print([card.as_json()['health'] for card in survey.here().cards])"
    command = [python_with("3.6"), "-B", "-c", script]
    assert subprocess.check_output(command, cwd=ROOT / "runtime", text=True).splitlines() == [
        "['card GPU-x is lost']",
        "['Critical', 'Warning', 'Warning', 'Warning']",
    ]


def test_the_ssh_runner_and_the_local_one_share_the_locks(cli, cards):
    hosts = f"server ansible_connection=local\n[all:vars]\ntrainops_work_dir={cli.folder}/work\n"
    env = "--env", cli.write("site", {"hosts": hosts})
    first = script_job(cli, SHOW + "wait('never')", "first", resources={"gpu": 3})
    cli("deploy", *env, "--job", first, *RESERVE, "--detach")
    given = wait_for(lambda: next(cli.folder.glob("work/site/runs/*/output/chief-0"), None))

    run = cli.json("deploy", "--job", script_job(cli, SHOW, resources={"gpu": 1}), *RESERVE)

    assert [*given.read_text().split(","), seen(run)["chief-0"]] == cards.uuids
