"""A config's layers, as Paddle 3 operations."""

from typing import Any, Callable, Dict, Tuple

import numpy as np
import paddle
from paddle.nn import functional, initializer

from trainops_paddle_v1 import passes
from trainops_paddle_v1.batches import Sparse
from trainops_paddle_v1.model import Layer

ACTIVATIONS: Dict[str, Callable[[Any], Any]] = {
    "Abs": paddle.abs,
    "BRelu": lambda x: paddle.clip(x, 0, 24),
    "Exp": paddle.exp,
    "Identity": lambda x: x,
    "Linear": lambda x: x,
    "Log": paddle.log,
    "Relu": functional.relu,
    "Sigmoid": functional.sigmoid,
    "SoftRelu": functional.softplus,
    "Softmax": functional.softmax,
    "Square": paddle.square,
    "STanh": lambda x: paddle.stanh(x, 2 / 3, 1.7159),
    "Tanh": paddle.tanh,
}
POOLINGS = {
    "Avg": paddle.geometric.segment_mean,
    "Max": paddle.geometric.segment_max,
    "Sum": paddle.geometric.segment_sum,
}


class Network:
    def __init__(self, cost: Layer) -> None:
        self.last, self.label = cost.inputs
        self.layers = [layer for layer in cost.below() if layer.kind not in ("data", "cost")]
        self.parameters: Dict[str, Any] = {}
        """The parameters, by the name of the file that each is saved in."""
        for layer in (layer for layer in self.layers if layer.kind != "pooling"):
            for number, source in enumerate(layer.inputs):
                spread = initializer.Normal(std=source.size**-0.5)
                self._add("_{}.w{}".format(layer.name, number), [source.size, layer.size], spread)
            if layer.has_bias:
                self._add("_{}.wbias".format(layer.name), [layer.size], initializer.Constant(0))

    def cost_and_hits(self, batch: Dict[str, Any]) -> Tuple[Any, float]:
        """Return the batch's summed cost (as in v1, not its mean) and its correct predictions."""
        values = dict(batch)
        for layer in self.layers:
            first = layer.inputs[0]
            if layer.kind == "pooling":
                rows = paddle.to_tensor(batch[first.inputs[0].name].rows)
                values[layer.name] = POOLINGS[layer.pooling](values[first.name], rows)
                continue
            total = None
            for number, source in enumerate(layer.inputs):
                weights = self.parameters["_{}.w{}".format(layer.name, number)]
                value = values[source.name]
                is_words = layer.kind == "embedding" and isinstance(value, Sparse)
                part = _times(value.ids if is_words else value, weights)
                total = part if total is None else total + part
            if layer.has_bias:
                total = total + self.parameters["_{}.wbias".format(layer.name)]
            # The last softmax is part of cross_entropy, which cannot then overflow.
            values[layer.name] = (
                total if layer is self.last else ACTIVATIONS[layer.activation](total)
            )
        scores, labels = values[self.last.name], paddle.to_tensor(batch[self.label.name])
        hits = float(paddle.sum(paddle.argmax(scores, axis=1) == labels))
        return functional.cross_entropy(scores, labels, reduction="sum"), hits

    def save(self, folder: str, config: str) -> None:
        values = {
            name: each.numpy().astype("<f4").tobytes() for name, each in self.parameters.items()
        }
        passes.save(folder, values, config)

    def load(self, folder: str) -> None:
        for name, each in self.parameters.items():
            values = passes.read_parameter(folder, name, int(np.prod(each.shape)))
            each.set_value(np.frombuffer(values, "<f4").reshape(each.shape).copy())

    def _add(self, name: str, shape: Any, start: Any) -> None:
        self.parameters[name] = paddle.create_parameter(shape, "float32", default_initializer=start)


def _times(value: Any, weights: Any) -> Any:
    if isinstance(value, Sparse):
        sums = paddle.zeros([value.row_count, weights.shape[1]])
        if not len(value.ids):
            return sums + 0 * weights[0]  # An optimizer wants a gradient.
        picked = functional.embedding(paddle.to_tensor(value.ids), weights)
        scaled = picked * paddle.to_tensor(value.values[:, None])
        return paddle.index_add(sums, paddle.to_tensor(value.rows), 0, scaled)
    if isinstance(value, np.ndarray):
        if value.ndim == 1:  # An integer_value stands for a row of one 1.
            return functional.embedding(paddle.to_tensor(value), weights)
        value = paddle.to_tensor(value)
    return paddle.matmul(value, weights)
