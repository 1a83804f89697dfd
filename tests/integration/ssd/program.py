"""jobs/ssd-resnet34 as its launchers start it, on real TensorFlow, with a very narrow network."""

import json
import subprocess
import textwrap

from tests.conftest import ROOT
from trainops.remote.ports import free_ports

JOB = ROOT / "jobs" / "ssd-resnet34"


class Ssd:
    """Starts the job's programs in a folder of their own."""

    def __init__(self, python, folder, shapes):
        self.python, self.folder, self.started = python, folder, []
        self.flags = {
            "training_file_pattern": shapes / "tfrecord/train*",
            "validation_file_pattern": shapes / "tfrecord/val*",
            "val_json_file": shapes / "annotations/instances_val.json",
            "width": 2,
            "train_batch_size": 4,
            "eval_batch_size": 3,
        }

    def start(self, *words, cwd=None, **variables):
        cwd = cwd or self.folder
        cwd.mkdir(exist_ok=True)
        variables = {"TRAINOPS_OUTPUT_DIR": str(cwd), **variables}
        self.started.append(self.python.start(words, variables, cwd, stderr=subprocess.STDOUT))
        return self.started[-1]

    def main(self, **flags):
        return [JOB / "ssd_main.py", *(f"--{k}={v}" for k, v in (self.flags | flags).items())]

    def run(self, status=0, variables=None, **flags):
        return finish(self.start(*self.main(**flags), **variables or {}), status)

    def start_two(self, ranks=(0, 1), **flags):
        """As on two hosts: no folder in common, and the same device id."""
        cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(2)]}
        return [
            self.start(
                *self.main(**flags),
                cwd=self.folder / str(rank),
                TF_CONFIG=json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": rank}}
                ),
                RANK_ID=str(rank),
                RANK_SIZE="2",
                DEVICE_ID="4",
                REMARK_LOG_FILE="hw.log",
            )
            for rank in ranks
        ]

    def ask(self, code, *arguments):
        """The `answer` that some code leaves, in the job's Python."""
        report = "\nimport json; print(json.dumps(answer, default=lambda x: x.numpy().tolist()))"
        output = finish(self.start("-c", textwrap.dedent(code) + report, *arguments))
        return json.loads(output.splitlines()[-1])

    def metrics(self, folder="."):
        return json.loads((self.folder / folder / "metrics.json").read_text())

    def checkpoints(self, folder="."):
        return sorted(path.stem for path in (self.folder / folder).glob("model/*.index"))


def finish(process, status=0):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output
