"""Small jobs for tests of everything but the frameworks."""

import json
import textwrap

from tests.conftest import wait_for

PRELUDE = """\
import json, os, signal, subprocess, sys, time
from pathlib import Path
out = Path(os.environ["TRAINOPS_OUTPUT_DIR"])
me = os.environ["TRAINOPS_ROLE"] + "-" + os.environ["TRAINOPS_INDEX"]
def save(name="model", text="weights"):
    draft = out / f"{name}.{me}.{os.getpid()}.tmp"  # Several ranks may save one name at once.
    draft.write_text(str(text))
    draft.replace(out / name)
def wait(name):
    while not (out / name).exists():
        time.sleep(0.02)
"""


def script_job(cli, script, name="job", **keys):
    spec = {"framework": "command", "entry": ["python", "train.py"], "outputs": ["model"], **keys}
    files = {"job.yml": json.dumps(spec), "train.py": PRELUDE + textwrap.dedent(script)}
    return cli.write(name, files)


def output_file(cli, name):
    """Wait until some run has written this file."""
    return wait_for(lambda: next(cli.home.glob(f"*/runs/*/output/{name}"), None))


def final(cli, run="last", *options):
    cli("logs", run, "--follow", *options)
    return cli.json("status", run, *options)
