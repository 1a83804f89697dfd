"""How long and how fast to train. Both follow the number of images in a step of the whole job."""

import math
from dataclasses import dataclass

from ssd.flags import Flags

REFERENCE_BATCH = 32
FINAL_RATE = 0.01


@dataclass(frozen=True)
class Schedule:
    flags: Flags
    ranks: int

    @property
    def images_per_step(self) -> int:
        return self.flags.train_batch_size * self.ranks

    @property
    def peak_rate(self) -> float:
        return self.flags.base_learning_rate * self.images_per_step / REFERENCE_BATCH

    def length(self) -> tuple[int, str]:
        """The number of steps, and where it comes from."""
        flags = self.flags
        images = float(flags.max_steps * REFERENCE_BATCH)
        source = f"max_steps {flags.max_steps} x {REFERENCE_BATCH}"
        if flags.mode == "train" and flags.num_epochs * flags.num_examples_per_epoch < images:
            images = flags.num_epochs * flags.num_examples_per_epoch
            source = f"num_epochs {flags.num_epochs:g} x {flags.num_examples_per_epoch} examples"
        steps = max(1, round(images) // self.images_per_step)
        return steps, f"{source} / batch {flags.train_batch_size} / {self.ranks} rank(s)"

    def epoch(self, step: int) -> float:
        return step * self.images_per_step / self.flags.num_examples_per_epoch

    def learning_rate(self, step: int) -> float:
        """The learning rate of a step, counted from 1."""
        epoch, warmup, decay = self.epoch(step), self.flags.warmup_epochs, self.flags.decay_epochs
        if epoch < warmup:
            return self.peak_rate * epoch / warmup
        cosine = (1 + math.cos(math.pi * epoch / decay)) / 2 if epoch < decay else 0
        return self.peak_rate * (FINAL_RATE + (1 - FINAL_RATE) * cosine)
