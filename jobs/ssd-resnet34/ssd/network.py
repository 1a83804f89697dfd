"""The first three groups of ResNet-34, five extra feature maps, and a head on each of the six."""

import math

import numpy as np
import tensorflow as tf

from ssd.anchors import LEVELS

PIXEL_MEAN = (0.485, 0.456, 0.406)
PIXEL_DEVIATION = (0.229, 0.224, 0.225)
NORM_EPSILON = 1e-5
# Channels are multiples of the width, which is 64 in the real ResNet-34.
GROUPS = ((3, 1, 1), (4, 2, 2), (6, 4, 1))
"""For each group: its blocks, channels and stride."""
EXTRAS = ((8, 2, "SAME"), (8, 2, "SAME"), (4, 2, "SAME"), (4, 1, "VALID"), (4, 1, "VALID"))
"""Channels, stride and padding."""

Variables = dict[str, tf.Variable]
Moments = dict[str, tf.Tensor]
"""A batch's means and variances, by the name of the variable that follows each."""


class Weights:
    """Makes variables, and keeps them by the name that they have in a checkpoint."""

    def __init__(self, seed: int) -> None:
        self.all: Variables = {}
        self.norms = 0
        self._random = np.random.default_rng(seed)

    def add(self, name: str, value: np.ndarray, trainable: bool = True) -> tf.Variable:
        self.all[name] = tf.Variable(value.astype(np.float32), trainable=trainable)
        return self.all[name]

    def kernel(self, layer: str, size: int, inputs: int, outputs: int, gain: float) -> tf.Variable:
        deviation = gain / math.sqrt(size * size * inputs)
        value = self._random.normal(0, deviation, (size, size, inputs, outputs))
        return self.add(f"{layer}/kernel", value)


class NormedConv:
    """A backbone layer. Official checkpoints number these in the order that they are made."""

    def __init__(
        self, weights: Weights, size: int, inputs: int, outputs: int, stride: int, scale: int = 1
    ) -> None:
        number = f"_{weights.norms}" if weights.norms else ""
        weights.norms += 1
        self.stride = stride
        self.padding = [[0, 0], [size // 2] * 2, [size // 2] * 2, [0, 0]]
        self.kernel = weights.kernel(f"conv2d{number}", size, inputs, outputs, gain=1)
        self.name = name = f"batch_normalization{number}"
        self.gamma = weights.add(f"{name}/gamma", np.full(outputs, scale))
        self.beta = weights.add(f"{name}/beta", np.zeros(outputs))
        self.mean = weights.add(f"{name}/moving_mean", np.zeros(outputs), trainable=False)
        self.variance = weights.add(f"{name}/moving_variance", np.ones(outputs), trainable=False)

    def __call__(self, x: tf.Tensor, moments: Moments | None) -> tf.Tensor:
        # With a stride, SAME pads unevenly, unlike the official weights. Handing conv2d the
        # amounts instead would keep oneDNN from its gradient, which is then several times slower.
        if self.stride == 1:
            x = tf.nn.conv2d(x, self.kernel, 1, "SAME")
        else:
            x = tf.nn.conv2d(tf.pad(x, self.padding), self.kernel, self.stride, "VALID")
        known = (self.mean, self.variance) if moments is None else ()
        x, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            x, self.gamma, self.beta, *known, epsilon=NORM_EPSILON, is_training=not known
        )
        if moments is not None:
            moments[f"{self.name}/moving_mean"] = mean
            moments[f"{self.name}/moving_variance"] = variance
        return x


class Block:
    def __init__(self, weights: Weights, inputs: int, outputs: int, stride: int) -> None:
        projects = inputs != outputs
        self.shortcut = NormedConv(weights, 1, inputs, outputs, stride) if projects else None
        self.first = NormedConv(weights, 3, inputs, outputs, stride)
        # A new block passes its input on, so a deep network starts as fast as a shallow one.
        self.second = NormedConv(weights, 3, outputs, outputs, 1, scale=0)

    def __call__(self, x: tf.Tensor, moments: Moments | None) -> tf.Tensor:
        shortcut = self.shortcut(x, moments) if self.shortcut else x
        return tf.nn.relu(shortcut + self.second(tf.nn.relu(self.first(x, moments)), moments))


class Conv:
    def __init__(
        self, weights: Weights, name: str, size: int, inputs: int, outputs: int, gain: float
    ) -> None:
        self.kernel = weights.kernel(name, size, inputs, outputs, gain)
        self.bias = weights.add(f"{name}/bias", np.zeros(outputs))

    def __call__(self, x: tf.Tensor, stride: int = 1, padding: str = "SAME") -> tf.Tensor:
        return tf.nn.bias_add(tf.nn.conv2d(x, self.kernel, stride, padding), self.bias)


class Network:
    def __init__(self, width: int, categories: int, seed: int) -> None:
        weights = Weights(seed)
        self.variables = weights.all
        self.classes = categories + 1
        self.stem = NormedConv(weights, 7, 3, width, stride=2)
        self.blocks = []
        inputs = width
        for blocks, multiple, stride in GROUPS:
            for index in range(blocks):
                self.blocks.append(Block(weights, inputs, multiple * width, 1 if index else stride))
                inputs = multiple * width
        self.backbone = dict(weights.all)

        channels = [inputs, *(multiple * width for multiple, _, _ in EXTRAS)]
        self.extras = [
            (
                Conv(weights, f"extra_{i}/squeeze", 1, channels[i], outputs // 2, math.sqrt(2)),
                Conv(weights, f"extra_{i}/shrink", 3, outputs // 2, outputs, math.sqrt(2)),
            )
            for i, outputs in enumerate(channels[1:])
        ]
        self.heads = [
            Conv(weights, f"head_{i}", 3, channels[i], len(level.shapes) * (4 + self.classes), 0.1)
            for i, level in enumerate(LEVELS)
        ]

    def __call__(
        self, images: tf.Tensor, moments: Moments | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Offsets and class logits for each anchor, from RGB pixels of 0 to 1.

        With `moments` the network is in training: it normalises by the batch, and fills them in.
        """
        x = tf.nn.relu(self.stem((images - PIXEL_MEAN) / PIXEL_DEVIATION, moments))
        x = tf.nn.max_pool2d(x, 3, 2, "SAME")
        for block in self.blocks:
            x = block(x, moments)
        maps = [x]
        for (squeeze, shrink), (_, stride, padding) in zip(self.extras, EXTRAS, strict=True):
            maps.append(tf.nn.relu(shrink(tf.nn.relu(squeeze(maps[-1])), stride, padding)))
        outputs = [
            tf.reshape(head(x), [-1, level.cells**2 * len(level.shapes), 4 + self.classes])
            for head, x, level in zip(self.heads, maps, LEVELS, strict=True)
        ]
        offsets, logits = tf.split(tf.concat(outputs, 1), [4, self.classes], -1)
        return offsets, logits
