"""Reads handwritten digits, with DistributedDataParallel. It runs under torchrun too."""

import argparse
import gzip
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn

BATCH = 50


def read_digits(folder: Path, part: str, device: str) -> tuple[Any, Any]:
    def read(name: str, header: int) -> Any:
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header), device=device)

    return read("images-idx3", 16).reshape(-1, 784) / 255, read("labels-idx1", 8).long()


def train(network: Any, pictures: Any, labels: Any, flags: argparse.Namespace) -> None:
    rank, size = distributed.get_rank(), distributed.get_world_size()
    optimizer, done = torch.optim.Adam(network.parameters(), 0.003), 0
    if checkpoints := sorted(flags.out.glob("checkpoints/step-*.pt")):
        saved = torch.load(checkpoints[-1], map_location=pictures.device)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
        print(f"Going on from {checkpoints[-1].name}")
    parallel = nn.parallel.DistributedDataParallel(network)
    for step in range(done + 1, flags.steps + 1):
        # The batch depends on the step alone, so a training that is resumed ends the same.
        rows = np.random.default_rng(step).choice(len(labels), BATCH * size)[rank::size]
        loss = nn.functional.cross_entropy(parallel(pictures[rows]), labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 20 == 0:
            print(f"step = {step}, loss = {loss.item():.4f}")
        if rank == 0 and step % flags.save_every == 0:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            (flags.out / "checkpoints").mkdir(exist_ok=True)
            torch.save({**state, "step": step}, flags.out / f"checkpoints/step-{step:07}.pt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--save_every", type=int, default=100)
    flags = parser.parse_args()
    card = torch.accelerator.current_accelerator(check_available=True)
    device = f"{card.type}:{os.environ['LOCAL_RANK']}" if card else "cpu"
    if card:
        torch.accelerator.set_device_index(device)
    distributed.init_process_group(distributed.get_default_backend_for_device(device))
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)).to(device)
    train(network, *read_digits(flags.data, "train", device), flags)

    weights = b"".join(each.numpy(force=True).tobytes() for each in network.parameters())
    digest = hashlib.sha256(weights).hexdigest()
    print(f"Rank {distributed.get_rank()} on {device} has weights {digest}")
    if distributed.get_rank() == 0:
        pictures, labels = read_digits(flags.data, "t10k", device)
        accuracy = (network(pictures).argmax(1) == labels).float().mean().item()
        torch.save(network.state_dict(), flags.out / "model.pt")
        (flags.out / "metrics.json").write_text(json.dumps({"accuracy": accuracy}))
    distributed.barrier()  # Gloo can abort a rank that exits straight after its last step.
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
