"""Reads handwritten digits with a small convolutional network.

It follows the folder contract of UCloud AI Train: MNIST's four files are in --data_dir, the model
and checkpoints go to --output_dir, and TensorBoard summaries to --log_dir.
"""

import gzip
import json
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from uaitrain.arch.tensorflow import uflag  # noqa: F401

flags = tf.compat.v1.flags
flags.DEFINE_float("learning_rate", 0.003, "Adam's rate at the start. It falls to a tenth.")
flags.DEFINE_integer("batch_size", 64, "Digits in a step.", lower_bound=1)
flags.DEFINE_integer("log_every", 20, "Steps between log lines.", lower_bound=1)
flags.DEFINE_integer("save_every", 100, "Steps between checkpoints and tests.", lower_bound=1)
FLAGS = flags.FLAGS

DEFAULT_STEPS = 600
SIDE = 28
SHIFT = 2

Digits = tuple[Any, Any]
"""Pictures and their labels."""


def read_idx(name: str) -> Any:
    path = Path(FLAGS.data_dir, name)
    if not path.is_file():
        sys.exit(f"{path} is missing. Put MNIST's four .gz files in {FLAGS.data_dir}.")
    content = gzip.decompress(path.read_bytes())
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def read_digits(part: str) -> Digits:
    pictures = read_idx(f"{part}-images-idx3-ubyte.gz")[..., None].astype(np.float32)
    return pictures, read_idx(f"{part}-labels-idx1-ubyte.gz").astype(np.int32)


def batch_for(step: int, digits: Digits) -> Digits:
    """Return a batch of shifted digits. It depends only on the step, so restarts repeat it."""
    random = np.random.default_rng(step)
    chosen = random.integers(len(digits[1]), size=FLAGS.batch_size)
    padded = np.pad(digits[0][chosen], [(0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)])
    corners = random.integers(2 * SHIFT + 1, size=(len(chosen), 2))
    moved = [p[y : y + SIDE, x : x + SIDE] for p, (y, x) in zip(padded, corners, strict=True)]
    return np.stack(moved), digits[1][chosen]


def make_model() -> Any:
    layers = tf.keras.layers
    return tf.keras.Sequential(
        [
            layers.Input((SIDE, SIDE, 1)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(16, 5, strides=2, padding="same", activation="relu"),
            layers.Conv2D(32, 5, padding="same", activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(96, activation="relu"),
            layers.Dense(10),
        ]
    )


def accuracy_of(model: Any, digits: Digits) -> float:
    guesses = model.predict(digits[0], batch_size=250, verbose=0).argmax(axis=1)
    return float(np.mean(guesses == digits[1]))


def train(model: Any, training: Digits, held_out: Digits, stopping: threading.Event) -> int:
    """Train from the newest checkpoint until --max_step or SIGTERM. Return the step reached."""
    rate = tf.keras.optimizers.schedules.CosineDecay(FLAGS.learning_rate, DEFAULT_STEPS, alpha=0.1)
    optimizer = tf.keras.optimizers.Adam(rate)
    optimizer.build(model.trainable_variables)
    loss_of = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    state = tf.train.Checkpoint(model=model, optimizer=optimizer)
    checkpoints = tf.train.CheckpointManager(state, f"{FLAGS.output_dir}/checkpoints", 3)
    if checkpoints.restore_or_initialize():
        print(f"Restored the checkpoint of step {int(optimizer.iterations)}")

    def learn(pictures: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = loss_of(labels, model(pictures, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    compiled = tf.function(learn)
    step, last = int(optimizer.iterations), FLAGS.max_step or DEFAULT_STEPS
    flushed = time.monotonic()
    with tf.summary.create_file_writer(FLAGS.log_dir).as_default():
        while step < last and not stopping.is_set():
            step += 1
            loss = float(compiled(*batch_for(step, training)))
            if step % FLAGS.log_every == 0 or step == last:
                print(f"step = {step}, loss = {loss:.4f}", flush=True)
                tf.summary.scalar("loss", loss, step)
            if step % FLAGS.save_every == 0 or step == last:
                checkpoints.save(step)
                tf.summary.scalar("accuracy", accuracy_of(model, held_out), step)
            # The writer's own timer is looked at only when a summary is written.
            if time.monotonic() > flushed + 1:
                tf.summary.flush()
                flushed = time.monotonic()
    if step < last:
        checkpoints.save(step)
    return step


def main(_: list[str]) -> int:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    tf.keras.utils.set_random_seed(0)
    model, held_out = make_model(), read_digits("t10k")
    step = train(model, read_digits("train"), held_out, stopping)
    if step < (FLAGS.max_step or DEFAULT_STEPS):
        print(f"Stopped, with a checkpoint of step {step}")
        return 128 + signal.SIGTERM
    accuracy = accuracy_of(model, held_out)
    model.save(f"{FLAGS.output_dir}/model.keras")
    Path(FLAGS.output_dir, "metrics.json").write_text(json.dumps({"accuracy": accuracy}))
    print(f"Accuracy is {accuracy:.3f} on {len(held_out[1])} held-out digits")
    return 0


if __name__ == "__main__":
    tf.compat.v1.app.run(main)
