"""EasyRec's model_dir, and our receipts for the work done in it.

EasyRec does not record which checkpoint an export or a metric came from. A receipt does, and counts
only while the checkpoint's weights, the config and the arguments are the ones it was written for.
"""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, List, Optional


class ModelFolder:
    def __init__(self, path: str, config: str, arguments: List[str]) -> None:
        self.path = Path(path).absolute()
        self.config = Path(config)
        self.arguments = arguments
        self.notes = self.path / ".easyrec"
        self.departures = self.notes / "departed"
        # EasyRec picks its parser by the file name's ending, and knows only these two.
        self.utf8_config = self.notes / (
            "entry.json" if self.config.suffix == ".json" else "entry.config"
        )

    def latest_checkpoint(self) -> Optional[str]:
        """The checkpoint that TensorFlow would restore, such as `<model_dir>/model.ckpt-400`."""
        state = self.path / "checkpoint"
        if not state.exists():
            return None
        name = re.search(rb'^model_checkpoint_path: ".*(model\.ckpt-\d+)"', state.read_bytes())
        return str(self.path / name.group(1).decode()) if name else None

    def stamp(self, checkpoint: str) -> str:
        """A digest of the checkpoint's weights, the config and the arguments."""
        # The index is small, and holds a checksum of every tensor.
        digest = hashlib.sha256(Path(checkpoint + ".index").read_bytes())
        digest.update(self.utf8_config.read_bytes())
        digest.update(json.dumps(self.arguments).encode())
        return digest.hexdigest()

    def write_receipt(self, work: str, stamp: str, result: Any, is_own: bool = True) -> None:
        run = os.environ.get("TRAINOPS_RUN_ID") if is_own else ""
        write_json(self.notes / (work + ".json"), {"stamp": stamp, "result": result, "run": run})

    def is_own(self, work: str) -> bool:
        """Whether this run did the work, and not one that it was copied from."""
        receipt = json.loads((self.notes / (work + ".json")).read_text())
        return bool(receipt.get("run") == os.environ.get("TRAINOPS_RUN_ID"))

    def receipt(self, work: str) -> Any:
        """The result of `work` if it was done for the latest checkpoint, else None."""
        checkpoint, file = self.latest_checkpoint(), self.notes / (work + ".json")
        if checkpoint is None or not file.exists():
            return None
        receipt = json.loads(file.read_text())
        return receipt["result"] if receipt["stamp"] == self.stamp(checkpoint) else None


def write_json(path: Path, content: Any) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content, indent=2, sort_keys=True) + "\n")
    os.replace(partial, path)
