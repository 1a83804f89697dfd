"""16 ranks on two lab hosts: `invoke benchmark`, against bare mpirun. Needs root."""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.figure import ROOT, Figure
from benchmarks.timing import INVOKE, medians, run, seconds
from trainops.lab import hosts, layout, services

PROGRAM = ROOT / "trainops/lab/ssd_program/ssd_main.py"
HERE, THERE = layout.NAS / "launcher", "/srv/nas/launcher"
CLUSTER = f"{layout.HOSTS['node2']}:8,{layout.HOSTS['node3']}:8"
FILES = {
    "training_file_pattern": f"{THERE}/train-*",
    "resnet_checkpoint": f"{THERE}/model.ckpt",
    "validation_file_pattern": f"{THERE}/val",
    "val_json_file": f"{THERE}/val",
}
# With the rank table at hand, and no checks.
BY_HAND = f"""\
export RANK_ID=$OMPI_COMM_WORLD_RANK RANK_SIZE=16 DEVICE_ID=$OMPI_COMM_WORLD_LOCAL_RANK
export ASCEND_DEVICE_ID=$DEVICE_ID RANK_TABLE_FILE={THERE}/table.json
export YAML_PATH={THERE}/ssd.yaml REMARK_LOG_FILE=hw.log
mkdir -p /tmp/$RANK_ID && cd /tmp/$RANK_ID
exec python3 {THERE}/ssd_main.py --mode=train_and_eval --model_dir=model --num_epochs=1 \\
  --train_batch_size=32 --eval_batch_size=32 {" ".join(f"'--{k}={v}'" for k, v in FILES.items())}
"""
MPIRUN = (
    *("ssh", "-F", hosts.SSH_CONFIG, "-oControlMaster=auto", "-oControlPersist=60"),
    f"-oControlPath={hosts.SSH_SOCKETS}/%C",
    "node2",
    f"mpirun -H {CLUSTER} --bind-to none --mca oob_tcp_if_include eth0 "
    f'--mca plm_rsh_args "-F $HOME/.ssh/trainops/config" sh {THERE}/rank.sh',
)


def measure() -> list[Figure]:
    run(INVOKE, "lab.up")
    run(INVOKE.with_name("ansible-playbook"), "--inventory=inventory/lab", "playbooks/npu.yml")
    _write_files()
    with tempfile.TemporaryDirectory() as out:
        launcher = (INVOKE, "benchmark", "--env=lab", "--hardware=cluster", f"--out={out}")
        ours = (*launcher, f"--yaml={HERE}/ssd.yaml", f"--program={PROGRAM}")
        whole = medians(lambda: run(*ours), lambda: run(*MPIRUN), rounds=5)
        (HERE / "wait").touch()
        ending = _kill_one(ours), _kill_one(MPIRUN)
    return [
        Figure("A launch of 16 ranks, against bare mpirun", *whole, "s", "at most 5 s more"),
        Figure("From a killed rank to none left", *ending, "s", "at most 15 s"),
    ]


def _write_files() -> None:
    shutil.rmtree(HERE, ignore_errors=True)
    shutil.copytree(PROGRAM.parent, HERE)
    for name in ("val", "model.ckpt.index", *(f"train-{shard}" for shard in range(16))):
        (HERE / name).touch()
    values = FILES | {"mpirun_ip": CLUSTER, "docker_image": "unused"}
    lines = (f"  {key}: {value}\n" for key, value in values.items())
    (HERE / "ssd.yaml").write_text("tensorflow_config:\n" + "".join(lines))
    ranks = [{"rank_id": str(rank), "device_id": str(rank % 8)} for rank in range(16)]
    servers = [{"device": ranks[:8]}, {"device": ranks[8:]}]
    (HERE / "table.json").write_text(json.dumps({"server_list": servers}))
    (HERE / "rank.sh").write_text(BY_HAND)


def _kill_one(command: tuple[str | Path, ...]) -> float:
    def wait_until(count: int) -> None:
        while len(_ranks("node2") + _ranks("node3")) != count:
            time.sleep(0.1)

    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=ROOT, stdin=quiet, stdout=quiet, stderr=quiet):
        wait_until(16)
        services.docker("exec", "node3", "kill", "-9", _ranks("node3")[-1])
        return seconds(lambda: wait_until(0))


def _ranks(host: str) -> list[str]:
    find = "pgrep -f '^python3 .*ssd_main.py' || true"
    return services.docker("exec", host, "sh", "-c", find).split()
