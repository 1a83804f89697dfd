"""A real NVIDIA card, with this Python's own torch. It needs no network and no conda.

    python -m pytest tests/gpu

Of the toolkit's dependencies it imports ansible-core, pydantic and ruamel.yaml.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from trainops.accelerators import NVIDIA, with_cards_hidden
from trainops.accelerators.api import Policy
from trainops.config.job import load_job
from trainops.frameworks import make_plan
from trainops.plan import Layout
from trainops.remote.gpu import parse, this_machine
from trainops.remote.ports import free_ports
from trainops_supervisor import card_check, claims, folder

pytestmark = pytest.mark.skipif(
    not (shutil.which("nvidia-smi") and find_spec("torch")), reason="needs nvidia-smi and torch"
)

RUNTIME = Path(__file__).resolve().parents[2] / "runtime"
PYTORCH = Policy(reserves_gpus=True, sets_own_ranks=True)
HOLD = """
import sys, torch
kept = torch.ones(int(torch.cuda.mem_get_info()[1] * 0.3), dtype=torch.uint8, device="cuda")
print("holding", flush=True)
sys.stdin.read()
"""
TRAIN = """
import json, os, time, torch, torch.distributed as dist
out = os.environ["TRAINOPS_OUTPUT_DIR"]
cards = [torch.cuda.get_device_properties(n) for n in range(torch.cuda.device_count())]
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if cards else "cpu"
dist.init_process_group("nccl" if cards else "gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1).to(device))
optimizer, rows = torch.optim.SGD(model.parameters(), 0.1), torch.randn(256, 8).to(device)
for step in range(100):
    loss = (model(rows) - rows.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad(); loss.backward(); optimizer.step()
torch.save(model.state_dict(), out + "/model.pt")
seen = {"cards": ["GPU-%s" % card.uuid for card in cards], "on": loss.device.type}
with open(out + "/draft", "w") as file:
    json.dump(dict(seen, loss=loss.item()), file)
os.rename(out + "/draft", out + "/seen.json")
while not os.path.exists(out + "/go"):
    time.sleep(0.05)
dist.destroy_process_group()
"""


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return value


def now(card):
    return this_machine("here").cards[card.id]


@pytest.fixture
def card():
    """A free card. It is free again after the test."""
    host = this_machine("here")
    chosen = NVIDIA.choose(host, 1, ())
    assert chosen, [NVIDIA.state(host, number) for number in host.cards]
    yield host.cards[chosen[0]]
    wait_for(lambda: now(host.cards[chosen[0]]).is_idle)


@contextmanager
def running(top, cards):
    """Train under a keeper that holds the cards, as the local runner does. Yield what it saw."""
    for name in ("code", "data", "output", "logs"):
        (top / name).mkdir()
    spec = {"framework": "pytorch", "entry": "train.py", "resources": {"gpu": len(cards)}}
    (top / "code/job.yml").write_text(json.dumps(spec))
    (top / "code/train.py").write_text(TRAIN)
    folders = (str(top / name) for name in ("code", "data", "output"))
    layout = Layout("real", sys.executable, *folders, {"chief": [f"127.0.0.1:{free_ports(1)[0]}"]})
    plan = with_cards_hidden(make_plan(load_job(top / "code"), layout), PYTORCH)
    host, launch = this_machine("here"), folder.Launch(str(top), 1)
    if cards:
        plan = replace(plan, replicas=[NVIDIA.give(plan.replicas[0], host, cards, PYTORCH)])
    folder.write(launch.plan, plan.as_json())
    held = claims.take([NVIDIA.lock(host, number) for number in cards], "real")
    request = {"run_dir": str(top), "launch": 1, "replicas": ["chief-0"], "services": []}
    request |= {"secrets_dir": str(top / "secrets"), "secret_files": {}, "pass_fds": held}
    path = os.pathsep.join(filter(None, [str(RUNTIME), os.environ.get("PYTHONPATH")]))
    command, env = [sys.executable, "-m", "trainops_supervisor.keeper"], {"PYTHONPATH": path}
    with subprocess.Popen(
        command, env=os.environ | env, stdin=subprocess.PIPE, pass_fds=held, text=True
    ) as keeper:
        print(json.dumps(request), file=keeper.stdin, flush=True)
        list(map(os.close, held))
        try:
            seen = top / "output/seen.json"
            wait_for(lambda: seen.exists() or keeper.poll() is not None)
            yield json.loads(seen.read_text())
            (top / "output/go").touch()
            keeper.wait(180)
        finally:
            keeper.terminate()
            print(*(log.read_text() for log in (top / "logs").glob("*.log")))
    assert folder.read(launch.verdict)["state"] == "succeeded"


def test_the_survey_agrees_with_torch(card):
    script = "import torch; p = torch.cuda.get_device_properties(0)"
    script += "; print(f'GPU-{p.uuid}', f'{p.major}.{p.minor}', p.total_memory >> 20)"
    env = os.environ | {"CUDA_VISIBLE_DEVICES": card.uuid}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    uuid, capability, memory = said.split()
    print(this_machine("here"))

    assert (card.uuid, card.compute_capability, card.health) == (uuid, capability, "OK")
    assert card.memory_total_mb == pytest.approx(int(memory), rel=0.05)


@pytest.mark.parametrize("flags", [[], ["-q"]])
def test_saved_output_agrees_with_the_survey(card, flags):
    saved = parse(subprocess.check_output(["nvidia-smi", *flags], text=True), "saved")
    found = saved.cards[card.id]
    assert (found.bus, found.memory_total_mb) == (card.bus, card.memory_total_mb)
    assert (found.health, saved.driver) == (card.health, this_machine("here").driver)


def test_a_card_that_a_process_holds_is_not_chosen(card):
    env, pipe = os.environ | {"CUDA_VISIBLE_DEVICES": card.uuid}, subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLD], env=env, stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline() == b"holding\n"
        host = this_machine("here")
        print(f"process {holder.pid} is seen as {host.cards[card.id].pids}")

        assert NVIDIA.choose(host, 1, ()) != [card.id]
        assert "is held by" in card_check.problems([card.uuid])[0]


def test_a_cuda_job_trains_on_its_card_and_locks_it_until_it_ends(card, tmp_path):
    with running(tmp_path, [card.id]) as seen:
        with pytest.raises(claims.Taken, match="held by run real"):
            claims.take([card.uuid], "other")
        assert now(card).memory_used_mb > card.memory_used_mb

    assert (seen["cards"], seen["on"]) == ([card.uuid], "cuda")
    assert seen["loss"] < 0.01
    assert claims.holders([card.uuid]) == {}


def test_a_replica_that_asks_for_no_card_sees_none(card, tmp_path):
    with running(tmp_path, []) as seen:
        assert card_check.problems([card.uuid]) == []

    assert (seen["cards"], seen["on"]) == ([], "cpu")
