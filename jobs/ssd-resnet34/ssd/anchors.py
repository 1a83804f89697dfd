"""The 8,732 anchors, and boxes told as offsets from them.

A box is (top, left, bottom, right), and an anchor (y, x, height, width), as parts of the image.
"""

import math
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

IMAGE_SIZE = 300
OFFSET_SCALES = (10.0, 10.0, 5.0, 5.0)
MATCH_IOU = 0.5


@dataclass(frozen=True)
class Level:
    """One square feature map. Lengths are in pixels."""

    cells: int
    step: int
    side: int
    next_side: int
    ratios: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[float, float]]:
        between = math.sqrt(self.side * self.next_side)
        shapes = [(self.side, self.side), (between, between)]
        for ratio in self.ratios:
            long, short = self.side * math.sqrt(ratio), self.side / math.sqrt(ratio)
            shapes += [(short, long), (long, short)]
        return shapes


LEVELS = (
    Level(38, 8, 21, 45, (2,)),
    Level(19, 16, 45, 99, (2, 3)),
    Level(10, 32, 99, 153, (2, 3)),
    Level(5, 64, 153, 207, (2, 3)),
    Level(3, 100, 207, 261, (2,)),
    Level(1, 300, 261, 315, (2,)),
)


def _anchors() -> np.ndarray:
    """All anchors, in the order of the network's outputs: level, row, column, shape."""
    pixels = [
        ((row + 0.5) * level.step, (column + 0.5) * level.step, *shape)
        for level in LEVELS
        for row in range(level.cells)
        for column in range(level.cells)
        for shape in level.shapes
    ]
    return np.clip(np.array(pixels, np.float32) / IMAGE_SIZE, 0, 1)


ANCHORS = _anchors()
_CENTRES, _SIZES = ANCHORS[:, :2], ANCHORS[:, 2:]


def encode(boxes: tf.Tensor) -> tf.Tensor:
    """One box for each anchor, as its offset from that anchor."""
    low, high = tf.split(boxes, 2, -1)
    shift, stretch = ((low + high) / 2 - _CENTRES) / _SIZES, tf.math.log((high - low) / _SIZES)
    return tf.concat([shift, stretch], -1) * OFFSET_SCALES


def decode(offsets: tf.Tensor) -> tf.Tensor:
    shift, stretch = tf.split(offsets / OFFSET_SCALES, 2, -1)
    centres, sizes = shift * _SIZES + _CENTRES, tf.exp(stretch) * _SIZES
    return tf.concat([centres - sizes / 2, centres + sizes / 2], -1)


def match(boxes: tf.Tensor, classes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The offset and class that each anchor should give for one image. Class 0 is background."""
    overlaps = _overlaps(boxes)
    # A box's best anchor is its own however poor the overlap, or small boxes would go unlearnt.
    best = tf.one_hot(tf.argmax(overlaps, 1), len(ANCHORS))
    claims = tf.concat([tf.fill([1, len(ANCHORS)], MATCH_IOU), overlaps + best], 0)
    chosen = tf.argmax(claims, 0)
    boxes = tf.concat([[[0.0, 0.0, 1.0, 1.0]], boxes], 0)  # The loss ignores background offsets.
    return encode(tf.gather(boxes, chosen)), tf.gather(tf.concat([[0], classes], 0), chosen)


def _overlaps(boxes: tf.Tensor) -> tf.Tensor:
    """Intersection over union, with a row for each box and a column for each anchor."""
    top, left, bottom, right = tf.split(boxes, 4, 1)
    y, x, height, width = ANCHORS.T
    shared_height = tf.minimum(bottom, y + height / 2) - tf.maximum(top, y - height / 2)
    shared_width = tf.minimum(right, x + width / 2) - tf.maximum(left, x - width / 2)
    shared = tf.nn.relu(shared_height) * tf.nn.relu(shared_width)
    return shared / ((bottom - top) * (right - left) + height * width - shared)
