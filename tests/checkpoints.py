"""Checkpoints as torch, transformers and DeepSpeed lay them out, written without them.

A test's job imports this file too, so it needs only the standard library.
"""

import io
import json
import pickle
import zipfile
from pathlib import Path


def archive(**content):
    """What torch.save writes."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        file.writestr(zipfile.ZipInfo("archive/data.pkl"), pickle.dumps(content, 2))
        file.writestr(zipfile.ZipInfo("archive/data/0"), bytes(200))
    return data.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [25], "data_offsets": [0, 100]}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(100)


def trainer(step, ranks=2, weights="model.safetensors", save_only_model=False):
    """The files of a Trainer's checkpoint, in the order in which it writes them."""
    rest = ["optimizer.pt", "scheduler.pt", *(f"rng_state_{rank}.pth" for rank in range(ranks))]
    files = {
        "config.json": b'{\n  "model_type": "gpt2"\n}\n',
        weights: safetensors(),
        "training_args.bin": archive(seed=1, save_only_model=save_only_model),
        **dict.fromkeys([] if save_only_model else rest, archive()),
        "trainer_state.json": json.dumps({"global_step": step, "log": {}}, indent=2).encode(),
    }
    return {f"checkpoint-{step}/{name}": data for name, data in files.items()}


def deepspeed(step, ranks=2):
    names = [f"zero_pp_rank_{rank}_mp_rank_00_optim_states.pt" for rank in range(ranks)]
    names = ["mp_rank_00_model_states.pt", *names]
    files = {f"global_step{step}/{name}": archive() for name in names}
    return {**files, "latest": f"global_step{step}".encode()}


def distributed(step):
    """torch.distributed.checkpoint on three ranks, of which the last had nothing to save."""
    parts = {"__0_0.distcp": archive() * 2, "__1_0.distcp": archive(a=1)}
    files = {**parts, "__2_0.distcp": b"", ".metadata": pickle.dumps(list(parts), 4)}
    return {f"step_{step}/{name}": data for name, data in files.items()}


def write(top, *groups):
    for files in groups:
        for name, data in files.items():
            Path(top, name).parent.mkdir(parents=True, exist_ok=True)
            Path(top, name).write_bytes(data)


def cut(path):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[: len(data) * 2 // 3])
