"""Real torch and Lightning, on this machine."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.conftest import ROOT, wait_for
from tests.integration.jobs import final, output_file
from tests.lab.runs import weights_of_ranks

LIGHTNING = """
    import os, sys, time, lightning, torch
    from pathlib import Path

    class Line(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)
        def training_step(self, rows, _):
            if self.current_epoch == 2 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
                os.system(f"kill {os.getpid()}")
            return self.layer(rows).square().mean()
        def on_train_epoch_end(self):
            self.log("epochs", self.current_epoch + 1.0)
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    rows = torch.utils.data.DataLoader(torch.ones(16, 2), 4)
    trainer = lightning.Trainer(max_epochs=4, devices=2, strategy="ddp")
    trainer.fit(Line(), rows, ckpt_path=(sys.argv[1:] or [None])[0])
"""


def pid_of_rank(cli, rank):
    variables = {pid: Path(f"/proc/{pid}/environ").read_bytes() for pid in cli.processes()}
    return next(pid for pid, text in variables.items() if b"RANK=%d" % rank in text.split(b"\0"))


def test_two_runs_share_a_host_and_the_one_whose_rank_is_killed_ends_the_same(cli):
    example = ("deploy", "--job", ROOT / "jobs/pytorch", "--set", "args.steps=1000", "--detach")
    killed = cli.json(*example, "--name", "killed")["id"]
    output_file(cli, "checkpoints/step-0000200.pt")
    os.kill(pid_of_rank(cli, 1), signal.SIGKILL)
    whole = cli.json(*example, "--set", "replicas.worker=1", "--set", "processes=2")["id"]

    runs = [final(cli, run) for run in (killed, whole)]
    logs = [cli("logs", run).stdout for run in (killed, whole)]

    assert [(run["state"], run["attempts"]) for run in runs] == [("succeeded", 2), ("succeeded", 1)]
    assert [run["metrics"]["step"] for run in runs] == [1000, 1000]
    assert "rank 1 (worker-1) was killed by SIGKILL; retry 1 of 2" in logs[0]
    assert "Going on from step-" in logs[0]
    first, *others = weights_of_ranks(logs[0]) + weights_of_ranks(logs[1])
    assert others == [first] * 3
    wait_for(lambda: not cli.processes())


@pytest.mark.slow
def test_lightning_goes_on_after_sigterm_and_its_files_are_the_runs(cli):
    spec = {"framework": "pytorch", "entry": "fit.py", "requirements": "requirements.txt"}
    spec |= {"processes": 2, "retries": 1, "args": ["${checkpoint}"], "expect": {"epochs": "== 4"}}
    files = {"job.yml": json.dumps(spec), "requirements.txt": "lightning\n", "fit.py": LIGHTNING}

    run = cli.json("deploy", "--job", cli.write("job", files))

    assert "exited with status 0 on SIGTERM" in run["restarts"][0]["reason"]
    assert run["models"] == ["lightning_logs/version_1/checkpoints/epoch=3-step=8.ckpt"]
    assert "Restored all states" in cli("logs", run["id"]).stdout
