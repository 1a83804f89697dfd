"""A job with an `hf://` input, `env` and `secrets`, for each runner that the lab has."""

import json
from pathlib import Path
from uuid import uuid4

from tests.hub import serving
from tests.integration.jobs import script_job

SCRIPT = """
    import mine
    top = Path(os.environ["HF_HUB_CACHE"], "models--team--" + os.environ["MODEL"])
    weights = top / "snapshots" / (top / "refs/main").read_text() / "model.safetensors"
    token = os.environ["A_TOKEN"]
    print("the token is", token)
    seen = [weights.read_text(), os.environ["SEED"], token[::-1], os.environ.get("B_TOKEN")]
    save("%s-%d" % (me, len(list(out.glob(me + "-*")))), json.dumps(seen))
    if me == "worker-0" and len(list(out.glob(me + "-*"))) < 3:
        sys.exit(1)
    save()
"""


def fail_retry_and_resume(lab, token, *sets):
    """Check what two workers get in a retry and after `resume`, and return the run."""
    name, env = uuid4().hex, ("--env", "lab")
    variables = {"SEED": "$(A_TOKEN) 1", "MODEL": name, "PYTHONPATH": "src"}
    keys = {"env": variables, "secrets": ["A_TOKEN"], "inputs": {"base": f"hf://team/{name}"}}
    job = script_job(lab, SCRIPT, "own-project", replicas={"worker": 2}, retries=1, **keys)
    lab.write("own-project", {"src/mine.py": ""})
    with serving() as hub:
        lab.env |= {"HF_ENDPOINT": hub.env["HF_ENDPOINT"], "A_TOKEN": token, "B_TOKEN": "not named"}
        hub.push(f"team/{name}", {"model.safetensors": "first"})
        failed = lab.json("deploy", *env, "--job", job, *sets, status=1)
        hub.push(f"team/{name}", {"model.safetensors": "second"})
        run = lab.json("resume", failed["id"], *env)

    files = sorted(Path(run["output_dir"]).glob("worker-?-?"))
    assert {"worker-0-0", "worker-0-1", "worker-0-2", "worker-1-0"} <= {f.name for f in files}
    for file in files:
        assert json.loads(file.read_text()) == ["first", variables["SEED"], token[::-1], None]
    log = lab("logs", run["id"], *env).stdout
    assert "worker-1 | the token is [hidden]" in log
    assert token not in log + json.dumps(run)
    return run
