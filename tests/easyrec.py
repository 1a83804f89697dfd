"""Looking into what the real EasyRec does, from the example's own Python."""

import json
import os
import subprocess
from pathlib import Path

from benchmarks.figure import example_python
from tests.conftest import ROOT


def probe(*words, **env):
    done = subprocess.run(
        [example_python(), ROOT / "tests/integration/easyrec_probe.py", *words],
        env={**os.environ, "PYTHONPATH": str(ROOT / "runtime"), **env},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def model_of(run):
    [model] = Path(run["output_dir"]).glob("export/final/*")
    assert (model / "saved_model.pb").exists()
    return model
