"""What a config describes, as plain data."""

from typing import Any, Dict, List, NamedTuple, Optional

from trainops_paddle_v1.errors import Place


class Layer:
    """One layer of the network. `kind` is data, fc, embedding, pooling or cost."""

    def __init__(self, kind: str, name: str, size: int, place: Place, inputs: List["Layer"]):
        self.kind = kind
        self.name = name
        self.size = size
        self.place = place
        self.inputs = inputs
        self.activation = "Linear"
        self.has_bias = False
        self.pooling = ""

    def below(self) -> List["Layer"]:
        """This layer and all that feed it, inputs first."""
        found = [layer for source in self.inputs for layer in source.below()]
        return list(dict.fromkeys([*found, self]))


class Activation(NamedTuple):
    name: str


class Pooling(NamedTuple):
    name: str


class Optimizer(NamedTuple):
    """An optimizer's name and arguments in paddle.optimizer."""

    name: str
    options: Dict[str, Any]


class Regularization(NamedTuple):
    rate: float


class Settings(NamedTuple):
    batch_size: int
    learning_rate: float
    optimizer: Optimizer
    l2: float
    clip: float
    """The limit of each element of a gradient, or 0."""


class Source(NamedTuple):
    list_file: str
    module: str
    obj: str
    args: Dict[str, Any]
    place: Place


class Model(NamedTuple):
    cost: Layer
    settings: Settings
    train: Source
    test: Optional[Source]

    @property
    def data_layers(self) -> List[Layer]:
        """The data layers, in the order in which a provider's list gives their values."""
        return [layer for layer in self.cost.below() if layer.kind == "data"]
