"""Inputs from the store and outputs to it, on Kubernetes."""

import json
import shutil
from pathlib import Path

from tests.integration.jobs import script_job
from tests.lab.runs import NAS, deploy


def test_a_split_input_is_sent_once_and_a_lost_output_comes_back_from_the_store(cluster):
    script = """
        weights = Path(os.environ["TRAINOPS_INPUT_PRETRAINED"], "weights.bin").read_text()
        if not (out / "checkpoint").exists():
            save("checkpoint", len(weights))
            sys.exit(1)
        save(text=(out / "checkpoint").read_text())
    """
    job = script_job(cluster, script, inputs={"pretrained": "../parts"})
    (cluster.folder / "weights.bin").write_text("0123456789" * 30_000)
    parts = ("--size", "100KB", "--out", cluster.folder / "parts")
    cluster("artifact.split", cluster.folder / "weights.bin", *parts)
    failed = deploy(cluster, job, status=1)

    shutil.rmtree(NAS / "runs" / failed["id"])
    fetched = cluster.json("fetch", failed["id"], "--env", "lab")
    done = cluster("resume", failed["id"], "--env", "lab", "--json")

    assert Path(fetched["output_dir"], "checkpoint").read_text() == "300000"
    assert Path(json.loads(done.stdout)["output_dir"], "model").read_text() == "300000"
    assert "pretrained (cached)" in done.stderr
