"""Name-based checkpoints: the job's own, and the backbone that it starts from."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from ssd.errors import BadInput, Failure
from ssd.network import Variables

FIRST_KERNEL = "conv2d/kernel"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    categories: list[int]
    keep: int

    def steps(self) -> list[int]:
        """The steps of the complete checkpoints, oldest first. TensorFlow writes an index last."""
        names = (re.fullmatch(r"model\.ckpt-(\d+)\.index", p.name) for p in self.folder.glob("*"))
        return sorted(int(name[1]) for name in names if name)

    def prefix(self, step: int) -> Path:
        return self.folder / f"model.ckpt-{step}"

    def save(self, variables: Variables, step: int) -> None:
        facts = {"global_step": step, "category_ids": self.categories}
        tensors = variables | {name: tf.constant(value, tf.int64) for name, value in facts.items()}
        prefix = self.prefix(step)
        try:
            tf.raw_ops.SaveV2(
                prefix=str(prefix),
                tensor_names=list(tensors),
                shape_and_slices=[""] * len(tensors),
                tensors=list(tensors.values()),
            )
        except tf.errors.OpError as error:
            raise Failure(f"{prefix} cannot be written: {error.message}") from error
        (self.folder / "checkpoint").write_text(f'model_checkpoint_path: "{prefix.name}"\n')
        for old in self.steps()[: -self.keep or 0]:
            for file in self.folder.glob(f"{self.prefix(old).name}.*"):
                file.unlink()
        print(f"Saved {prefix}")

    def restore_newest(self, variables: Variables) -> int:
        """Restore the newest checkpoint and return its step, or 0 if there is none."""
        if not (steps := self.steps()):
            return 0
        prefix = self.prefix(steps[-1])
        remedy = "Use the --width and --val_json_file that it was trained with."
        source = _Source(prefix, remedy)
        source.load(variables)
        if (trained := source.read("category_ids").tolist()) != self.categories:
            raise BadInput(f"{prefix} knows categories {trained}, not {self.categories}. {remedy}")
        print(f"Restored {prefix}")
        return steps[-1]


def load_backbone(name: str, backbone: Variables) -> None:
    """Load the backbone from a prefix such as model.ckpt-28152, a file of it, or its folder."""
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", name)
    if Path(name).is_dir():
        indexes = [str(index.with_suffix("")) for index in Path(name).glob("*.index")]
        prefix = indexes[0] if len(indexes) == 1 else tf.train.latest_checkpoint(name) or name
    if not Path(f"{prefix}.index").is_file():
        raise BadInput(
            f"--resnet_checkpoint={name} is not a checkpoint: there is no {prefix}.index. "
            "Correct it, or leave it empty to start from random weights."
        )
    source = _Source(Path(prefix), "It must be a ResNet-34 (v1) of this --width; the usual is 64.")
    # Some trainers put the whole network in a scope, such as resnet_model/.
    firsts = [name for name in source.shapes if f"/{name}".endswith(f"/{FIRST_KERNEL}")]
    scope = min(firsts, key=len, default="").removesuffix(FIRST_KERNEL)
    source.load({scope + name: variable for name, variable in backbone.items()})
    print(f"Loaded {len(backbone)} backbone variables from {prefix}")


def digest(variables: Variables) -> str:
    return hashlib.sha256(b"".join(v.numpy().tobytes() for v in variables.values())).hexdigest()


class _Source:
    """A checkpoint that is being read."""

    def __init__(self, prefix: Path, remedy: str) -> None:
        self.prefix, self.remedy = prefix, remedy
        try:
            self.reader = tf.train.load_checkpoint(str(prefix))
        except (tf.errors.OpError, ValueError, IndexError) as error:
            raise BadInput(f"{prefix} is damaged: {error}") from error
        self.shapes: dict[str, list[int]] = self.reader.get_variable_to_shape_map()

    def read(self, name: str) -> tf.Tensor:
        try:
            return self.reader.get_tensor(name)
        except (tf.errors.OpError, ValueError, IndexError) as error:
            raise BadInput(f"{self.prefix} is damaged: {error}") from error

    def load(self, variables: Variables) -> None:
        misfits = [
            f"{name} is {self.shapes.get(name, 'missing')}, and should be {list(variable.shape)}"
            for name, variable in variables.items()
            if self.shapes.get(name) != list(variable.shape)
        ]
        if misfits:
            raise BadInput(
                f"{self.prefix} does not fit in {len(misfits)} of {len(variables)} variables: "
                f"{misfits[0]}. {self.remedy}"
            )
        for name, variable in variables.items():
            variable.assign(self.read(name))
