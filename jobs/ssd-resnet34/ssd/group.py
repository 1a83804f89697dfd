"""Collective operations between ranks. They share no files: all is built on one all-reduce."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from ssd.errors import Failure
from ssd.rank import Rank

T = TypeVar("T")


class Group:
    """All ranks of the job. Each must call the same methods in the same order."""

    def __init__(self, rank: Rank) -> None:
        """Waits for the other ranks. TensorFlow requires that no operation has run yet."""
        self.rank = rank
        self.device = "CPU"
        if cards := tf.config.list_physical_devices("GPU"):
            card = cards[rank.on_host % len(cards)]
            tf.config.set_visible_devices(card, "GPU")
            tf.config.experimental.set_memory_growth(card, True)
            self.device = card.name.removeprefix("/physical_device:")
        self._strategy = _join() if rank.size > 1 else None

    def sum(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        """Each tensor added up over the ranks. They travel as one message."""
        if self._strategy is None:
            return tensors
        message = tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0)
        total = self._strategy.run(_all_reduce, (message,))
        parts = tf.split(total, [tensor.shape.num_elements() for tensor in tensors])
        return [tf.reshape(part, like.shape) for part, like in zip(parts, tensors, strict=True)]

    def copy_from_lead(self, variables: list[tf.Variable]) -> None:
        if self._strategy is None:
            return
        own = [tf.identity(v) if self.rank.leads else tf.zeros_like(v) for v in variables]
        for variable, value in zip(variables, self.sum(own), strict=True):
            variable.assign(value)

    def gather(self, numbers: np.ndarray) -> np.ndarray:
        """Every rank's vector, of any length, joined in rank order."""
        index = self.rank.index
        lengths = self._sum_vector(np.eye(self.rank.size)[index] * len(numbers)).astype(int)
        if not lengths.any():
            return numbers
        return self._sum_vector(np.pad(numbers, (sum(lengths[:index]), sum(lengths[index + 1 :]))))

    def on_lead(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0. Every rank gets its result, which must fit JSON, or its failure."""
        text = b""
        if self.rank.leads:
            try:
                outcome: dict[str, Any] = {"result": work()}
            except Failure as failure:
                outcome = {"message": str(failure), "status": failure.status}
            text = json.dumps(outcome).encode()
        outcome = json.loads(self.gather(np.frombuffer(text, np.uint8)).astype(np.uint8).tobytes())
        if "message" in outcome:
            self.fail(outcome["message"], outcome["status"])
        result: T = outcome["result"]
        return result

    def leave(self) -> None:
        """Do a spare all-reduce before exit, since exiting can cut off a rank's last message."""
        with suppress(tf.errors.OpError):
            self._sum_vector(np.zeros(self.rank.size))

    def fail(self, message: str, status: int = 1) -> NoReturn:
        """Leave the group and raise. Every rank must have seen the same failure."""
        self.leave()
        raise Failure(message, status)

    def _sum_vector(self, numbers: np.ndarray) -> np.ndarray:
        return self.sum([tf.constant(numbers, tf.float64)])[0].numpy()


def _join() -> tf.distribute.Strategy:
    tf.get_logger().setLevel("ERROR")  # It warns of each all-reduce outside a graph.
    # The coordination service swallows SIGTERM, even while it waits for a rank that has died.
    # There is no public switch. Without it, dead ranks are found by the strategy's health check.
    context.context().configure_coordination_service(service_type="")
    return tf.distribute.MultiWorkerMirroredStrategy()


def _all_reduce(tensor: tf.Tensor) -> tf.Tensor:
    # The copy puts it on the replica's device. Inside a graph it has none, which is refused.
    return tf.distribute.get_replica_context().all_reduce("SUM", tf.identity(tensor))
