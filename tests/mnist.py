"""The MNIST example from start to end, in any environment."""

import json
import re
import urllib.request
from pathlib import Path

from tests.conftest import wait_for

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def losses(url):
    """How many points TensorBoard has."""
    with DIRECT.open(f"{url.rstrip('/')}/data/plugin/scalars/tags") as reply:
        if "loss" not in json.load(reply).get(".", {}):
            return 0
    with DIRECT.open(f"{url.rstrip('/')}/data/plugin/scalars/scalars?run=.&tag=loss") as reply:
        return len(json.load(reply))


def watch_stop_and_resume(cli, env):
    """Returns the run, once it has succeeded."""
    endless = ("--set", "args.max_step=1000000", "--detach")
    name = cli.json("deploy", "--env", env, "--job", "mnist", *endless)["id"]
    board = cli.start("tensorboard", name, "--env", env, "--json")
    try:
        url = next(line for line in board.stdout if '"url"' in line).split('"')[3]
        first = wait_for(lambda: losses(url))
        wait_for(lambda: losses(url) > first)
    finally:
        board.terminate()
        board.communicate()

    stopped = cli.json("stop", name, "--env", env)
    logs = cli("logs", name, "--env", env).stdout
    saved = int(re.search(r"Stopped, with a checkpoint of step (\d+)", logs)[1])
    last = max(saved + 40, 600)
    done = cli("resume", name, "--env", env, "--set", f"args.max_step={last}", "--json")

    run = json.loads(done.stdout)
    assert (stopped["state"], run["state"], run["id"]) == ("stopped", "succeeded", name)
    assert f"Restored the checkpoint of step {saved}\n" in done.stderr
    assert "data (cached)" in done.stderr
    assert run["metrics"]["accuracy"] >= 0.95
    assert run["global_step"] == last
    assert Path(run["output_dir"], "model.keras").exists()
    return run
