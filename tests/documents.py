"""What a checkout prints and renders for fixed jobs: stages, dry runs and manifests.

    python -m tests.documents RELEASED_CHECKOUT

writes them to tests/fixtures/released/documents/, where tests compare today's with them.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from functools import partial
from pathlib import Path

import yaml

SAMPLES = Path(__file__).parent / "fixtures/released/documents"
FILES = {
    "job/job.yml": """
        framework: command
        entry: [python, train.py]
        args: {rows: "${inputs.rows}", rate: 0.1}
        inputs: {rows: rows.csv}
        outputs: [model]
        expect: {loss: "<= 1"}
        max_time: 5m
        retries: 1
    """,
    "job/rows.csv": "1,2",
    "job/train.py": """
        import os
        print("loss: 0.5")
        open(os.environ["TRAINOPS_OUTPUT_DIR"] + "/model", "w").write("weights")
    """,
    "distributed/job.yml": """
        framework: tensorflow
        entry: train.py
        replicas: {chief: 1, worker: 2, ps: 1}
        resources: {cpu: 500m, memory: 1Gi}
    """,
    "distributed/train.py": "",
    "local/hosts": "localhost ansible_connection=local",
    "ssh/hosts": """
        server ansible_connection=local
        [all:vars]
        trainops_work_dir=FOLDER/work
    """,
    "cluster/hosts.yml": """
        all:
          vars:
            trainops_runner: kubernetes
            trainops_kube_context: none
            trainops_registry: registry.invalid/team
            trainops_base_images:
              {cpu: base.invalid/cpu, gpu: base.invalid/gpu, npu: base.invalid/npu}
    """,
}
VARYING = {
    r"127\.0\.0\.1:\d+": "127.0.0.1:PORT",
    r"(job|distributed)-\d{8}-\d{6}-[0-9a-f]+": "RUN",
    r"(trainops|distributed):[\w.-]+": r"\1:TAG",
    r"/[^\"]*/envs/[0-9a-f]+": "PYTHON_ENV",
}


class Workspace:
    def __init__(self, checkout, program, folder):
        self.checkout, self.program, self.folder = checkout, program, folder
        for name, text in FILES.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text).replace("FOLDER", str(folder)))

    def __call__(self, task, env, job, *words):
        places = ["--env", self.folder / env, *(["--job", self.folder / job] if job else [])]
        done = subprocess.run(
            [self.program, task, *words, *places, "--json"],
            cwd=self.checkout,
            env={**os.environ, "TRAINOPS_HOME": str(self.folder / "home")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(self.without_varying(done.stdout))

    def without_varying(self, text):
        for pattern, word in VARYING.items():
            text = re.sub(pattern, word, text.replace(str(self.folder), "FOLDER"))
        return text


def stages(env, invoke):
    """Each stage's name and whether it was skipped, for a deploy, the same again, and a resume."""
    invoke("deploy", env, "job")  # Whether the first builds its Python depends on the cache.
    runs = {
        "deploy": invoke("deploy", env, "job", "--name", "once"),
        "again": invoke("deploy", env, "job", "--name", "once"),
        "resume": invoke("resume", env, None, "once", "--set", "args.rate=0.2"),
    }
    return {
        name: [[stage["name"], stage["skipped"]] for stage in run["stages"]]
        for name, run in runs.items()
    }


def dry_run(env, invoke):
    return {job: invoke("deploy", env, job, "--dry-run") for job in ("job", "distributed")}


def manifests(sets, invoke):
    out = invoke.folder / "out"
    invoke("render", "cluster", "distributed", "--out", out, *(f"--set={one}" for one in sets))
    text = "\n---\n".join(path.read_text() for path in sorted(out.glob("*.y*ml")))
    objects = [item for item in yaml.safe_load_all(invoke.without_varying(text)) if item]
    for item in objects:
        if item["kind"] == "ConfigMap":
            item["data"] = {name: json.loads(value) for name, value in item["data"].items()}
    return objects


DOCUMENTS = {
    "stages-local": partial(stages, "local"),
    "stages-ssh": partial(stages, "ssh"),
    "dry-run-local": partial(dry_run, "local"),
    "dry-run-ssh": partial(dry_run, "ssh"),
    "manifests-jobs": partial(manifests, ["trainops_manifests=jobs", "resources.gpu=1"]),
    "manifests-tfjob": partial(manifests, ["trainops_manifests=tfjob"]),
}

if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    SAMPLES.mkdir(exist_ok=True)
    for name, make in DOCUMENTS.items():
        with tempfile.TemporaryDirectory() as folder:
            document = make(Workspace(release, release / ".venv/bin/invoke", Path(folder)))
        (SAMPLES / f"{name}.json").write_text(json.dumps(document, indent=1) + "\n")
