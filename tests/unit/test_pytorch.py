import json

import pytest

from trainops.checks.files import check_job
from trainops.config.job import load_job
from trainops.errors import InputError
from trainops.frameworks import make_plan
from trainops.plan import Layout
from trainops_pytorch import __main__ as rank
from trainops_supervisor import network
from trainops_supervisor.log_metrics import LogMetrics

TRAINER = (
    "\rLoading weights: 100%|██████████| 100/100 [00:00<00:00, 900it/s]\n"
    "\r100%|██████████| 30/30 [00:00<00:00, 243.97it/s]\n"
    "\r 12%|█▎        | 1/8 [00:00<00:01,  5.91it/s]\r      \r"
    "{'loss': '0.6933', 'grad_norm': '0.5432', 'learning_rate': '4.375e-05', 'epoch': '0.25'}\n"
    "\r 25%|██▌       | 2/8 [00:00<00:01,  5.91it/s]"
    "\r 50%|█████     | 4/8 [00:00<00:00,  5.91it/s]\n"
    "\r  0%|          | 0/30 [00:00<?, ?it/s]\x1b[A\r   \r\n\r   \r\x1b[A"
    "{'eval_loss': 0.6931, 'eval_f1': 0.5, 'epoch': 0.5}\n"
    "\r100%|██████████| 30/30 [00:00<00:00, 243.97it/s]\x1b[A\n"
)
LIGHTNING = (
    "\rEpoch 1: 100%|██████████| 4/4 [00:00<00:00, 334.11it/s, v_num=1, train_loss=0.0259, "
    "val/acc=0.912]   \n"
)


def job_with(folder, **keys):
    (folder / "train.py").touch()
    (folder / "job.yml").write_text(
        json.dumps({"framework": "pytorch", "entry": "train.py"} | keys)
    )
    return load_job(folder)


def plan_of(job, port=20001):
    addresses = {
        role: [f"{role}{n}:{port}" for n in range(count)] for role, count in job.replicas.items()
    }
    return make_plan(job, Layout("r", "python", "code", "data", "out", addresses))


def defaults(plan):
    return json.loads(plan.replicas[0].command[3])["defaults"]


def test_a_replica_has_a_rank_for_each_card(tmp_path):
    resources = {"gpu": 2, "chief": {"gpu": 1}}
    plan = plan_of(job_with(tmp_path, replicas={"chief": 1, "worker": 2}, resources=resources))

    assert [replica.ranks for replica in plan.replicas] == [[0], [1, 2], [3, 4]]
    assert (plan.env["WORLD_SIZE"], plan.env["MASTER_ADDR"]) == ("5", "chief0")
    assert "ACCELERATE_USE_CPU" not in defaults(plan)


def test_ranks_share_their_replicas_cpus(tmp_path):
    job = job_with(tmp_path, processes=2, resources={"cpu": 9})
    assert defaults(plan_of(job))["OMP_NUM_THREADS"] == "4"
    assert "OMP_NUM_THREADS" not in defaults(plan_of(job_with(tmp_path)))


def test_hccls_ports_differ_between_runs(tmp_path):
    job = job_with(tmp_path, resources={"npu": 4})
    first, second = (int(defaults(plan_of(job, p))["HCCL_IF_BASE_PORT"]) for p in (20001, 20002))
    assert abs(first - second) >= 32


def test_a_master_whose_name_is_loopback_there_listens_toward_its_peer(monkeypatch):
    known = {"master": "127.0.1.1", "peer": "192.0.2.2"}
    monkeypatch.setattr(network, "address_of", lambda name, _: known[name])
    monkeypatch.setattr(network, "source_address", {"192.0.2.2": "192.0.2.1"}.get)
    monkeypatch.setattr(network, "interface_of", {"192.0.2.1": "bond0"}.get)

    found = rank.interfaces(["master", "peer"])

    assert (found["GLOO_SOCKET_IFNAME"], found["NCCL_SOCKET_IFNAME"]) == ("bond0", "=bond0")


@pytest.mark.parametrize("size", [1, 7, 1 << 16])
@pytest.mark.parametrize(
    ("log", "wanted"),
    [
        (TRAINER, {"step": 4, "loss": 0.6933, "eval_loss": 0.6931, "eval_f1": 0.5, "epoch": 0.5}),
        (LIGHTNING, {"train_loss": 0.0259, "val/acc": 0.912}),
    ],
)
def test_the_trainers_logs_are_read(tmp_path, log, wanted, size):
    metrics, data = LogMetrics(plan_of(job_with(tmp_path)).as_json(), []), log.encode()
    for start in range(0, len(data), size):
        metrics.feed(data[start : start + size])

    found = metrics.as_json()["metrics"]
    assert {k: v for k, v in found.items() if k not in ("grad_norm", "learning_rate")} == wanted


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"entry": ["-m", "pkg.train"]}, None),
        ({"entry": "torchrun --nproc_per_node 2 train.py"}, "is not a Python script or module"),
        ({"entry": ["python3", "train.py"]}, "is not a Python script or module"),
        ({"entry": ["-m", "torch.distributed.run", "train.py"]}, "is not a Python script or"),
        ({"entry": "-m pkg.train"}, "is not a Python script or module"),
        ({"entry": ["-m"]}, "is not a Python script or module"),
        ({"entry": "trian.py"}, "is not a file"),
        ({"replicas": {"worker": 1, "ps": 1}}, "pytorch has no role ps"),
        ({"processes": 2, "resources": {"gpu": 1}}, "processes is 2, and a chief has 1 card"),
    ],
)
def test_check(tmp_path, keys, problem):
    found = [each for each in check_job(job_with(tmp_path, **keys)) if "pinned" not in each.problem]
    assert [problem in each.problem for each in found] == ([True] if problem else [])


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"processes": 0}, "processes is 0"),
        ({"framework": "tensorflow", "processes": 2}, "only for framework pytorch"),
        ({"saves_to": ["../out/"]}, "saves_to"),
        ({"saves_to": ["output/"]}, "saves_to"),
    ],
)
def test_bad_keys_are_refused(tmp_path, keys, problem):
    with pytest.raises(InputError, match=problem):
        job_with(tmp_path, **keys)


def test_saves_to_warns_of_a_folder_with_no_slash_and_of_code_that_it_hides(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/resnet.py").touch()
    found = check_job(job_with(tmp_path, saves_to=["results", "models/", "last.pt", "logs/"]))
    slash, code = (each.problem for each in found if "saves_to" in each.problem)
    assert slash == "saves_to takes results for a file"
    assert "resnet.py would not be copied" in code
