"""Supervisors on kernel NFS, with default options, root_squash and mixed versions; cgroup v2."""

import json
import shlex

import pytest

from tests.kernel import disks, nfs
from tests.kernel.guest import boot
from tests.kernel.nfs import Run, exit_status

BEGIN = 'echo >>"starts-$ME"'
STARTED = ("output/starts-worker-0", "output/starts-worker-1")
HOG = "python3 -c 'bytearray(b\"x\") * (1 << 29)'"
LIMITED = ("MemoryMax=150M", "MemorySwapMax=0")


@pytest.fixture(scope="module")
def clients(nas, new_guest):
    """One with NFS 4.2, and one with NFS 3."""
    guests = [new_guest(name, disks.CLIENT) for name in ("node1", "node2")]
    boot(*guests)
    for guest, version in zip(guests, ("4.2", "3"), strict=True):
        guest.run("swapoff --all")
        nfs.prepare(guest, version)
    return guests


@pytest.mark.parametrize("step", [1, -1], ids=["v4-leads", "v3-leads"])
def test_a_run_that_outlasts_the_silence_limit_succeeds_on_a_members_model(nas, clients, step):
    script = f"""{BEGIN}
        if [ $ME = worker-1 ]; then echo first >model; fi
        for n in $(seq 70); do echo "step: $n"; ls -l >/dev/null; sleep 1; done
        if [ $ME = worker-1 ]; then echo "and the last" >>model; fi"""
    run = Run(nas, clients[::step], script)
    units = run.start_all()
    run.wait_for(*STARTED)
    # Reading a file as it is replaced is what leaves a v4 client with an old one.
    reports = [f"{run.dir}/launches/1/replicas/worker-{n}.json" for n in (0, 1)]
    nfs.python(clients[0], f"sum(len(open(path).read()) for path in {reports} * 2000)")

    assert run.verdict() == ("succeeded", 1)
    assert [exit_status(*unit) for unit in units] == [0, 0]
    assert json.loads(run.text("manifest.json"))["files"]["model"]["size"] == 19
    for guest in clients:
        assert run.seen_from(guest, "verdict.json")["state"] == "succeeded"
        for name in ("worker-0", "worker-1"):
            assert run.seen_from(guest, f"replicas/{name}.json")["lines"] == 70


def test_a_stop_gives_every_replica_its_time_to_save(nas, clients):
    script = f"trap 'echo saved >\"checkpoint-$ME\"; exit' TERM; {BEGIN}; sleep 900 & wait"
    run = Run(nas, clients, script)
    units = run.start_all()
    run.wait_for(*STARTED)
    run.stop()

    assert run.verdict() == ("stopped", 1)
    assert run.text("output/checkpoint-*").split() == ["saved", "saved"]
    assert [exit_status(*unit) for unit in units] == [3, 0]


def test_a_replaced_lead_restarts_the_group_and_all_see_the_checkpoint(nas, clients):
    script = f"""if [ -e checkpoint ]; then cat checkpoint >>"model"; exit; fi
        {BEGIN}; sleep 900"""
    run = Run(nas, clients, script, retries=1)
    (guest, lead), _ = run.start_all()
    run.wait_for(*STARTED)
    nas.run(f"echo 7 >{run.stored}/output/checkpoint")
    guest.run(f"systemctl kill --signal=KILL {lead}")
    run.start(0)

    assert run.verdict() == ("succeeded", 2)
    assert run.text("output/starts-* | wc -l") == "2"


def test_a_file_that_is_replaced_while_it_is_read_is_read_again(clients):
    path = f"{nfs.MOUNT}/replaced/file.json"
    writer = (
        f"from trainops_supervisor import folder\nwhile True: folder.write({path!r}, {{}}, False)"
    )
    start = f"systemd-run --unit=writer --setenv=PYTHONPATH={nfs.RUNTIME} python3 -c"
    nfs.python(clients[0], f"folder.write({path!r}, {{}})")
    clients[0].run(f"{start} {shlex.quote(writer)}")
    try:
        assert nfs.python(clients[1], f"all(folder.read({path!r}) == {{}} for _ in range(2000))")
    finally:
        clients[0].run("systemctl stop writer")


def test_two_clients_promote_in_turn_and_lose_no_promotion(nas, clients):
    program = """
import os, sys
from trainops_supervisor import promotions
for n in range(15):
    run = dict(run="%s-%d" % (sys.argv[1], n), by="me", job_path="job", metrics={})
    os.makedirs("/mnt/trainops/runs/" + run["run"])
    assert promotions.promote("/mnt/trainops", "job", run) is None
"""
    start = f"systemd-run --unit=promoter --remain-after-exit --setenv=PYTHONPATH={nfs.RUNTIME}"
    for guest in clients:
        guest.run(f"{start} python3 -c {shlex.quote(program)} {guest.name}")

    assert [exit_status(guest, "promoter") for guest in clients] == [0, 0]
    assert len(json.loads(nas.run("cat /srv/squashed/promotions/job.json"))["promotions"]) == 30


def test_a_node_that_has_not_mounted_the_nas_does_not_train(nas, clients):
    run = Run(nas, clients[1:], f"{BEGIN}; echo weights >model")
    guest, unit = run.start(0, f"TemporaryFileSystem={nfs.MOUNT}")

    assert exit_status(guest, unit) == 3
    assert "mount_failed" in guest.run(f"journalctl --sync; journalctl --unit={unit}")
    assert nfs.python(guest, f"agent.is_mounted({nfs.MOUNT!r})")


@pytest.mark.parametrize("index", [0, 1], ids=["lead", "member"])
@pytest.mark.parametrize("policy", ["continue", "kill"])
def test_running_out_of_memory_is_named_and_not_retried(nas, clients, policy, index):
    """With `kill`, the supervisor dies with its child, as in a pod."""
    script = f"{BEGIN}; if [ $ME = worker-{index} ]; then exec {HOG}; fi; sleep 900"
    run = Run(nas, clients, script, retries=2)
    units = [run.start(n, *LIMITED, f"OOMPolicy={policy}") for n in (0, 1)]
    if policy == "kill":
        assert exit_status(*units[index]) == 9
        run.start(index)

    assert run.verdict() == ("out_of_memory", 1)
    assert run.failure["reason"] == f"worker-{index} ran out of memory (limit 150 MiB)"
    assert run.text(f"output/starts-worker-{index} | wc -l") == "1"


def test_a_supervisor_that_is_killed_with_memory_to_spare_is_retried(nas, clients):
    script = f'[ -e "starts-$ME" ] && echo weights >model && exit; {BEGIN}; sleep 900'
    run = Run(nas, clients, script, retries=1)
    _, (guest, unit) = (run.start(n, *LIMITED, "OOMPolicy=kill") for n in (0, 1))
    run.wait_for(*STARTED)
    guest.run(f"systemctl kill --signal=KILL {unit}")
    run.start(1)

    assert run.verdict() == ("succeeded", 2)
