"""A training whose right answer is known, and whose history can be read from its checkpoints.

Each step adds a random token to the checkpoint. So if a checkpoint is not the beginning of every
later one, work was lost or was done twice.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import time
import uuid
from pathlib import Path

STEPS = 12
ROUND = Path("round.txt").read_text()
SEATS, THIS_COPY = Path(Path("seats.txt").read_text()), uuid.uuid4().hex[:7]
ME = f"{os.environ['TRAINOPS_ROLE']}-{os.environ['TRAINOPS_INDEX']}"
OUTPUT = Path(os.environ["TRAINOPS_OUTPUT_DIR"])


def save(name, content):
    (OUTPUT / f"{name}.draft").write_text(json.dumps(content))
    (OUTPUT / f"{name}.draft").replace(OUTPUT / name)


def sign():
    """Note that this copy of the replica is at work, unless the disk is full."""
    with contextlib.suppress(OSError), (SEATS / ME).open("ab", buffering=0) as seat:
        seat.write(f"{THIS_COPY}\n".encode())


def ages_in_slice(step):
    import common_io

    table = os.environ["TRAINOPS_INPUT_ROWS"]
    reader = common_io.table.TableReader(table, "age", slice_id=step, slice_count=STEPS)
    rows = reader.read(reader.get_row_count())
    reader.close()
    return sum(int(age) for (age,) in rows)


def train():
    checkpoint = OUTPUT / f"{ME}.checkpoint"
    state = json.loads(checkpoint.read_text()) if checkpoint.exists() else {"tokens": [], "ages": 0}
    for step in range(len(state["tokens"]), STEPS):
        state["ages"] += ages_in_slice(step) if ME == "chief-0" else 0
        state["tokens"].append(uuid.uuid4().hex)
        sign()
        save(checkpoint.name, state)
        print("trained step", step, flush=True)
        time.sleep(0.25)
    while (SEATS / "go on").exists():
        sign()
        time.sleep(0.1)
    if ME == "chief-0":
        labels = hashlib.sha256(Path(os.environ["TRAINOPS_INPUT_LABELS"]).read_bytes()).hexdigest()
        save("model.json", {"round": ROUND, "ages": state["ages"], "labels": labels})
        print("saved the model", flush=True)


with (SEATS / ME).open() as seat:
    try:
        fcntl.flock(seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        (OUTPUT / f"{ME}.twin").touch()  # An empty file fits on a full disk.
    train()
