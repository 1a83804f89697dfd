"""DDP on two lab hosts over SSH: `invoke deploy`, against bare torchrun. Needs root."""

import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.figure import ROOT, Figure, sized
from benchmarks.timing import INVOKE, run
from trainops.lab import hosts, layout

HERE, THERE = layout.NAS / "torchrun", "/srv/nas/torchrun"
HOSTS = ("node1", "node2")
JOB = "framework: pytorch\nentry: train.py\nreplicas: {worker: 2}\n"
# The lab's hosts have this machine's clock.
SCRIPT = f"""\
import json, os, sys, time, torch
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo")
layers = (torch.nn.Linear(256, 256) for _ in range(4))
network = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(network.parameters(), 0.01)
rows, steps = torch.rand(512, 256), {sized(600, 5)}
began = time.time()
for step in range(steps):
    loss = network(rows).square().mean()
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    print(f"step = {{step}}, loss = {{loss.item()}}")
if os.environ["RANK"] == "0":
    print("timed " + json.dumps([began, steps / (time.time() - began), sys.executable]))
    torch.save(network.state_dict(), os.environ.get("TRAINOPS_OUTPUT_DIR", "/tmp") + "/model.pt")
torch.distributed.barrier()
del network, loss
torch.distributed.destroy_process_group()
"""
ON_HOSTS = ("--env=lab", "--set=trainops_runner=hosts")
DETACHED = f'"$0" "$@" --detach && sleep {sized(14, 0)} && "$0" logs last --follow --env=lab'
SSH = ("ssh", "-F", hosts.SSH_CONFIG, "-oControlMaster=auto", "-oControlPersist=60")


def measure() -> list[Figure]:
    run(INVOKE, "lab.up")
    run(INVOKE.with_name("ansible-playbook"), "--inventory=inventory/lab", "playbooks/npu.yml")
    HERE.mkdir(exist_ok=True)
    (HERE / "train.py").write_text(SCRIPT)
    with tempfile.TemporaryDirectory() as job:
        Path(job, "job.yml").write_text(JOB)
        shutil.copy(HERE / "train.py", job)
        shutil.copy(ROOT / "jobs/pytorch/job.lock", job)
        ours = [(INVOKE, "deploy", *ON_HOSTS, f"--job={job}")]
        alone = [("sh", "-c", DETACHED, *ours[0])]
        python = _timed(ours)[2]
        bare = [_torchrun(python, number) for number in range(len(HOSTS))]
        rounds = [
            (*_timed(ours)[:2], *_timed(bare)[:2], _timed(alone)[1]) for _ in range(sized(5, 1))
        ]
    medians = map(statistics.median, zip(*rounds, strict=True))
    launch, followed, bare_launch, bare_speed, detached = medians
    title = "From the command to the first step on two hosts, against torchrun"
    speed = (bare_speed, "steps/s", "0.98x or more")
    return [
        Figure(title, launch, bare_launch, "s", "at most 3 s more"),
        Figure("Training speed with --detach, against torchrun", detached, *speed),
        Figure("The same while deploy follows it, on the hosts' own cores", followed, *speed),
    ]


def _torchrun(python: str, number: int) -> Sequence[object]:
    group = f"--nnodes=2 --node-rank={number} --master-addr={layout.HOSTS[HOSTS[0]]}"
    line = f"GLOO_SOCKET_IFNAME=eth0 {python} -m torch.distributed.run {group} {THERE}/train.py"
    return *SSH, f"-oControlPath={hosts.SSH_SOCKETS}/%C", HOSTS[number], line


def _timed(commands: Sequence[Sequence[object]]) -> tuple[float, float, str]:
    """Run these together. Return the seconds to the first step, the speed, and rank 0's Python."""
    with tempfile.TemporaryFile("a+") as log:
        start = time.time()
        started = [
            subprocess.Popen(list(map(str, each)), cwd=ROOT, stdout=log, stderr=log)
            for each in commands
        ]
        has_failed = any([process.wait() for process in started])  # noqa: C419
        log.seek(0)
        found = re.search(r"timed (\[.*\])", text := log.read())
    if has_failed or not found:
        raise SystemExit(text[-3000:])
    began, speed, python = json.loads(found[1])
    return began - start, speed, python
