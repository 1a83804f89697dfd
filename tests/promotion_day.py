"""A team trains, gates, promotes and rolls back. It is played on every runner."""

import shutil
from pathlib import Path
from uuid import uuid4

from tests.integration.jobs import script_job

TRAIN = """
    previous = os.environ["TRAINOPS_INPUT_PREVIOUS"]
    before = Path(previous, "model").read_text() + " " if previous else ""
    auc = sys.argv[1].partition("=")[2]
    save(text=before + auc)
    save("eval.json", json.dumps({"eval": {"auc": auc}}))
"""


def play(cli, env, read_current, damage):
    """`read_current(job)` returns the pointers' texts, and `damage(run)` spoils a run's model."""
    name = f"ctr-{uuid4().hex[:6]}"
    job = script_job(
        cli,
        TRAIN,
        name,
        args={"auc": 0},
        inputs={"previous": f"model://{name}?optional"},
        metrics={"auc": {"file": "eval.json", "key": "eval.auc"}},
        promote={"auc": ">= current - 0.002"},
    )

    def deploy(auc, *words):
        return cli.json("deploy", *env, "--job", job, "--set", f"args.auc={auc}", *words)

    def current():
        models = cli.json("models", *env, "--job", name)["models"]
        (run,) = [model["run"] for model in models if model["is_current"]]
        assert set(read_current(name)) == {f"{run}\n"}
        return run

    first, worse = deploy(0.9), deploy(0.8)
    assert (first["promoted"], worse["promoted"], worse["state"]) == (True, False, "succeeded")
    assert "expected auc >= current - 0.002" in worse["promotion_reason"]
    assert (worse["parents"], current()) == ({"previous": first["id"]}, first["id"])

    unwatched = deploy(0.899, "--detach")["id"]
    cli("logs", unwatched, "--follow", *env)
    assert (cli.json("status", unwatched, *env)["promoted"], current()) == (True, unwatched)

    assert cli.json("promote", worse["id"], *env)["promoted"]
    assert (cli.json("status", worse["id"], *env)["warnings"], current()) == ([], worse["id"])
    assert cli.json("rollback", "--job", name, *env)["id"] == unwatched

    shutil.rmtree(first["output_dir"])  # So that only the store has it whole.
    damage(first["id"])
    back = cli.json("rollback", "--job", name, *env)
    assert "missing or damaged" in back["warnings"][0]
    assert current() == first["id"]
    assert "has no model before" in cli("rollback", "--job", name, *env, status=2).stderr
    assert Path(deploy(0.95)["output_dir"], "model").read_text() == "0.9 0.95"
