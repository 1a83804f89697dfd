"""The hosts runner and the benchmark launcher, on three NPU hosts."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from uuid import uuid4

import pytest

from tests import promotion_day
from tests.benchmark_files import PROGRAM, seen, write_data, write_yaml
from tests.conftest import ROOT, wait_for
from tests.integration.jobs import final, script_job
from tests.lab import states
from tests.lab.runs import NO_SSL, ON_HOSTS, engine_only_base
from trainops.images.lock import read_lock, this_platform
from trainops.images.python_env import python_for
from trainops.lab import layout

NAS = layout.NAS
CLUSTER = "10.213.0.12:8,10.213.0.13:8"
LEFT = "pgrep -fa '[t]rainops_supervisor|[s]sd_main'; docker ps -q; ls /dev/shm"
HOLD = """
    import socket
    print("pid", os.getpid(), "on", socket.gethostname())
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(3600)
"""


@pytest.fixture
def npu(lab):
    """Three 910 hosts with no cluster, and the benchmark's data on the NAS."""
    states.reach(lab, states.NPU)
    shutil.rmtree(NAS / "raw_data", ignore_errors=True)
    write_data(NAS / "raw_data")
    return lab


def left_over(lab):
    return "".join(lab.on(host, f"set +e; {LEFT}") for host in layout.HOSTS)


def benchmark(lab, *flags, status=0, program=PROGRAM, data="/srv/nas/raw_data", **changes):
    file = write_yaml(lab.folder / "SSD-Resnet34.yaml", data, **{"mpirun_ip": CLUSTER, **changes})
    words = ["-e", "SSD-Resnet34", "-y", file, "--env", "lab", "--json", *flags]
    words += ["--program", program] if program else []
    command = ["bash", ROOT / "scripts/benchmark.sh", *words]
    done = subprocess.run(command, cwd=lab.folder, env=lab.env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr[-6000:]
    return json.loads(done.stdout), done.stderr


def pids(lab, run, count):
    """Each replica's host and process, once all have started."""

    def found():
        said = lab("logs", run["id"], "--env", "lab").stdout
        lines = re.findall(r"(\S+) \| pid (\d+) on (\S+)", said)
        return len(lines) == count and {name: (host, pid) for name, pid, host in lines}

    return wait_for(found)


@pytest.mark.parametrize("where", [[], ["-docker"]], ids=["host", "docker"])
@pytest.mark.parametrize("size", [["-hw", "1p"], ["-hw", "8p"], ["-ct"]], ids=["1p", "8p", "ct"])
def test_the_runbooks_file_drives_all_six_modes(npu, size, where):
    done, said = benchmark(npu, *size, *where)

    (result,) = done["results"]
    ranks, count = seen(result), {"1p": 1, "8p": 8, "-ct": 16}[size[-1]]
    assert [(r["host"], r["env"]["RANK_ID"], r["env"]["DEVICE_ID"]) for r in ranks] == [
        (f"node{2 + n // 8}", str(n), str(n % 8)) for n in range(count)
    ]
    assert {rank["env"]["RANK_SIZE"] for rank in ranks} == {str(count)}
    assert {len(rank["cards"]) for rank in ranks} == {min(count, 8) if where else 8}
    assert ("8 of 16 shards would not be read" in said) == (count == 16)
    assert result["images_per_second"] > 0
    assert not left_over(npu)


def test_a_container_gets_its_own_cards_and_folders_wherever_they_are(npu):
    moved = "/opt/a,b: c"
    npu.undo.callback(npu.on, "node2", f"rm -rf '{moved}' /var/tmp/real /home/ops/kept")
    npu.on("node2", f"mkdir -p '{moved}' /var/tmp/real && echo {{}} >/var/tmp/real/val.json")
    npu.on("node2", f"ln -sf /var/tmp/real/val.json '{moved}/val.json'")
    changes = {"val_json_file": f"'{moved}/val.json'", "model_dir": "/home/ops/kept/model"}

    done, _ = benchmark(npu, "-hw", "2p", "-docker", device_group_2p="6 5", **changes)

    topology = npu.on("node2", "npu-smi info -t topo")
    for rank, card, logical in zip(seen(done["results"][0]), "65", "10", strict=True):
        assert rank["cards"] == [5, 6]
        assert (rank["env"]["DEVICE_ID"], rank["env"]["ASCEND_DEVICE_ID"]) == (card, logical)
        near = re.search(rf"^NPU{card} .* (\d+)(?:-(\d+))?\s*$", topology, re.MULTILINE)
        assert rank["cpus"] == list(range(int(near[1]), int(near[2] or near[1]) + 1))
    assert npu.on("node2", "stat -c %U /home/ops/kept/model/*.index") == "ops"


def test_preflight_stops_a_cluster_with_a_fault(npu):
    npu.damage("node3", "ascend-stand-in link.2=down busy.7=4242", undo="ascend-stand-in clear")

    done, _ = benchmark(npu, "-ct", status=2)

    problems = [f["problem"] for f in done["findings"] if f["where"].startswith("node3")]
    assert problems == ["is held by process 4242", "the link is down on card 2"]


def test_two_runs_never_take_the_same_card(npu):
    script = "import socket; print('pid', os.getpid(), 'on', socket.gethostname()); wait('never')"
    jobs = [
        script_job(npu, script, name, replicas={"worker": 4}, resources={"npu": 1})
        for name in ("first", "second", "third")
    ]

    racing = [npu.start("deploy", *ON_HOSTS, "--job", job, "--detach", "--json") for job in jobs]
    runs = [json.loads(process.communicate()[0]) for process in racing]
    try:
        cards = [(h, card) for run in runs for h, own in run["cards"].items() for card in own]
        assert len(set(cards)) == 12
        _, said = benchmark(npu, "--host", "node1", status=2)
        assert re.search(r"node1: run (first|second|third)-\S+ has card 0", said)
    finally:
        ends = [npu.json("stop", run["id"], "--env", "lab")["state"] for run in runs]
    assert ends == ["stopped"] * 3
    assert not left_over(npu)


@pytest.mark.parametrize("victim", ["rank", "supervisor"])
def test_one_death_ends_16_ranks_with_nobody_watching(npu, victim):
    job = script_job(npu, HOLD, replicas={"worker": 16}, resources={"npu": 1})
    options = ("--job", job, "--set", "trainops_grace=1h", "--detach")
    run = npu.json("deploy", *ON_HOSTS, *options)
    host, pid = pids(npu, run, 16)["worker-11"]

    supervisor = f"pkill -9 -f '[s]upervisor.host /dev/shm/trainops-{run['id']}'"
    npu.on(host, f"kill -9 {pid}" if victim == "rank" else supervisor)

    wait_for(lambda: not left_over(npu))
    ended = npu.json("status", run["id"], "--env", "lab")
    assert ended["state"] == "failed"
    if victim == "rank":
        assert ended["reason"] == "worker-11 was killed by SIGKILL"


@pytest.mark.parametrize("storage", ["apart", "shared"])
def test_a_job_in_docker_is_retried_across_hosts_and_its_outputs_are_gathered(npu, storage):
    script = """
        print(me, "in", os.getcwd(), "writes to", out)
        assert len(os.listdir(os.environ["TRAINOPS_INPUT_DIGITS"])) == 4
        if me == "worker-2" and not (out / "tried").exists():
            save("tried")
            sys.exit(1)
        save(me)
    """
    keys = {"inputs": {"digits": "s3://samples/mnist/"}, "outputs": ["worker-0"]}
    job = script_job(npu, script, replicas={"worker": 3}, retries=1, **keys)
    (NAS / "work").mkdir(exist_ok=True)
    (NAS / "work").chmod(0o777)
    shared = ["--set", "trainops_work_dir=/srv/nas/work"] if storage == "shared" else []

    done = npu(
        "deploy", *ON_HOSTS, "--set", "trainops_docker=true", *shared, "--job", job, "--json"
    )

    run = json.loads(done.stdout)
    assert (run["hosts"], run["attempts"]) == (["node1", "node2", "node3"], 2)
    assert run["image"].startswith(f"{layout.REGISTRY}/lab/trainops@sha256:")
    assert len(list(Path(run["output_dir"]).glob("worker-?"))) == 3
    assert done.stderr.count("worker-2 | worker-2 in /data writes to /data/output") == 2
    assert not left_over(npu)


def test_a_failed_import_in_a_new_image_starts_nothing(npu):
    job = script_job(npu, "save()", python="3.7", base_image=engine_only_base(NO_SSL))
    said = npu("deploy", *ON_HOSTS, "--set", "trainops_docker=true", "--job", job, status=1).stderr
    assert "import of _ssl halted" in said
    assert not left_over(npu)


def test_a_host_that_the_first_cannot_reach_fails_the_run_and_says_why(npu):
    job = script_job(npu, "save()", replicas={"worker": 2})
    npu.on("node1", "cd /home/ops/.ssh/trainops && cp -p known_hosts kept && : >known_hosts")
    done, _ = benchmark(npu, "-ct", status=1, mpirun_ip="node1:1,node2:1")
    npu.on("node1", "cd /home/ops/.ssh/trainops && mv kept known_hosts")

    run = done["results"][0]["run"]
    assert run["reason_code"] == "launch_failed"
    assert "Host key verification failed" in "".join(run["last_lines"])
    assert not left_over(npu)
    npu("deploy", *ON_HOSTS, "--job", job, "--detach")
    assert final(npu, "last", "--env", "lab")["state"] == "succeeded"


def test_our_ssd_trains_across_hosts_in_docker_and_its_result_is_evaluated(npu):
    job = ROOT / "jobs/ssd-resnet34"
    python = python_for(read_lock(job / "job.lock").platforms[this_platform()])
    subprocess.run(
        [python, job / "make_shapes.py", NAS / "shapes", "--train=32", "--val=6"], check=True
    )
    files = {
        "training_file_pattern": "/srv/nas/shapes/tfrecord/train-*",
        "validation_file_pattern": "/srv/nas/shapes/tfrecord/val-*",
        "val_json_file": "/srv/nas/shapes/annotations/instances_val.json",
    }
    small = {"train_batch_size": 4, "max_steps": 2, "program": None, **files}

    done, _ = benchmark(
        npu,
        "-ct",
        "-docker",
        "--arg=width=4",
        resnet_checkpoint="",
        mpirun_ip="node2:1,node3:1",
        **small,
    )
    (trained,) = done["results"]
    again, _ = benchmark(
        npu, "--arg=width=4", runmode="evaluate", resnet_checkpoint=trained["result_dir"], **small
    )

    logs = [Path(trained["result_dir"], f"train_{rank}.log").read_text() for rank in (0, 1)]
    (digest,) = {re.search(r"[0-9a-f]{64}", log)[0] for log in logs}
    assert digest in Path(again["results"][0]["result_dir"], "train_0.log").read_text()
    assert again["results"][0]["run"]["metrics"]["AP"] == trained["run"]["metrics"]["AP"]
    assert trained["images_per_second"] > 0


def test_the_manuals_benchmark_runs_as_written(npu):
    said = npu.follow("frameworks/ssd-benchmark.md", "lab", OUT=npu.folder)

    assert re.search(r"^cluster +succeeded +\d", said, re.MULTILINE)


@pytest.mark.parametrize("in_docker", [False, True], ids=["host", "docker"])
def test_a_team_trains_gates_promotes_and_rolls_back(npu, in_docker):
    settings = {"trainops_runner": "hosts", "trainops_docker": in_docker}
    site = npu.variant(trainops_work_dir="/var/tmp/work", **settings)
    root, pulled = f"/var/tmp/work/{site.name}", npu.folder / "pulled"

    def read_current(job):
        npu("artifact.pull", f"s3://runs/lab/current/{job}", pulled, "--env", site)
        return npu.on("node1", f"cat {root}/current/{job}").strip() + "\n", pulled.read_text()

    def damage(run):
        npu.on("node1", f"echo 0.1 > {root}/runs/{run}/output/model")

    promotion_day.play(npu, ("--env", site), read_current, damage)


def test_a_run_on_another_host_is_promoted_by_its_deploy_and_read_from_there(npu):
    name = f"far-{uuid4().hex[:6]}"
    keys = {"resources": {"npu": 8}, "promote": {"loss": "<= current"}}
    far = script_job(npu, "print('loss: 1'); save(text='far')", name, **keys)
    script = "save(text=Path(os.environ['TRAINOPS_INPUT_FAR'], 'model').read_text())"
    near = script_job(npu, script, "near", inputs={"far": f"model://{name}"})
    holder = script_job(npu, "wait('never')", "holder", resources={"npu": 8})
    held = npu.json("deploy", *ON_HOSTS, "--job", holder, "--detach")
    npu.undo.callback(npu, "stop", held["id"], "--env", "lab")

    run = npu.json("deploy", *ON_HOSTS, "--job", far)
    child = npu.json("deploy", *ON_HOSTS, "--job", near)

    assert (run["hosts"], run["promoted"], child["hosts"]) == (["node2"], True, ["node1"])
    assert Path(child["output_dir"], "model").read_text() == "far"
