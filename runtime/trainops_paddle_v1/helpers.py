"""What a config imports as paddle.trainer_config_helpers. It records, and computes nothing."""

import functools
import inspect
from typing import Any, Callable, Dict, List, Optional

from trainops_paddle_v1.errors import Mistake, caller, did_you_mean
from trainops_paddle_v1.model import (
    Activation,
    Layer,
    Optimizer,
    Pooling,
    Regularization,
    Settings,
    Source,
)

ACTIVATIONS = (
    *("Abs", "BRelu", "Exp", "Identity", "Linear", "Log", "Relu"),
    *("Sigmoid", "SoftRelu", "Softmax", "Square", "STanh", "Tanh"),
)
NAMES: Dict[str, Callable[..., Any]] = {}
recorded: Dict[str, Any] = {}


def strict(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that an unsupported v1 argument is an error, and is never ignored."""
    signature = inspect.signature(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        known = list(signature.parameters)
        takes = "It takes {}.".format(", ".join(known) or "no arguments")
        for key in (key for key in kwargs if key not in known):
            problem = "{}({}=...) is not supported".format(name, key)
            raise Mistake(problem, did_you_mean(key, known) + takes)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Mistake("{}: {}".format(name, error), takes) from error
        return function(*args, **kwargs)

    return call


def offered(function: Callable[..., Any]) -> Callable[..., Any]:
    NAMES[function.__name__] = strict(function.__name__, function)
    return function


def require(is_met: object, problem: str, remedy: str) -> None:
    if not is_met:
        raise Mistake(problem, remedy)


@offered
def get_config_arg(name: str, type: Callable[[Any], Any], default: Any = None) -> Any:  # noqa: A002
    text = recorded["config_args"].get(name)
    recorded["asked"].add(name)
    if text is None:
        return default
    if type is bool:
        choices = ("true", "1", "false", "0")
        require(text.lower() in choices, "{} is {}".format(name, text), "Give true or false.")
        return text.lower() in choices[:2]
    return type(text)


@offered
def define_py_data_sources2(
    train_list: str, test_list: Optional[str], module: Any, obj: Any, args: Any = None
) -> None:
    """Record the data sources. `module`, `obj` and `args` may be (train, test) pairs."""
    require(train_list, "train_list is empty", "Name the file that lists the training files.")
    for side, (key, list_file) in enumerate((("train", train_list), ("test", test_list))):
        own = [v[side] if isinstance(v, (list, tuple)) else v for v in (module, obj, args)]
        are_names = all(isinstance(name, str) for name in (list_file or "", *own[:2]))
        require(are_names, "the lists, module and obj must be text", "Write obj='process'.")
        require(isinstance(own[2] or {}, dict), "args is not a dict", "Write args={'key': value}.")
        recorded[key] = list_file and Source(list_file, own[0], own[1], own[2] or {}, caller())


@offered
def settings(
    batch_size: int,
    learning_rate: float = 1e-3,
    learning_method: Optional[Optimizer] = None,
    regularization: Optional[Regularization] = None,
    *,
    gradient_clipping_threshold: Optional[float] = None,
) -> None:
    method, decay = learning_method or MomentumOptimizer(), regularization or Regularization(0)
    is_size = isinstance(batch_size, int) and batch_size > 0
    require(is_size, "batch_size is {!r}".format(batch_size), "Give a whole number above 0.")
    is_rate = isinstance(learning_rate, (int, float)) and learning_rate > 0
    require(is_rate, "learning_rate is {!r}".format(learning_rate), "Give a number above 0.")
    require(
        isinstance(method, Optimizer), "learning_method is not an optimizer", "Call it, with ()."
    )
    require(isinstance(decay, Regularization), "regularization is not L2", "Use L2Regularization.")
    clip = gradient_clipping_threshold or 0
    problem = "gradient_clipping_threshold is {!r}".format(clip)
    require(isinstance(clip, (int, float)) and clip >= 0, problem, "Give a number above 0.")
    rate = float(learning_rate)
    recorded["settings"] = Settings(batch_size, rate, method, float(decay.rate), float(clip))


@offered
def data_layer(name: str, size: int) -> Layer:
    return _layer("data", name, size, [])


@offered
def fc_layer(
    input: Any,  # noqa: A002
    size: int,
    act: Optional[Activation] = None,
    name: Optional[str] = None,
    *,
    bias_attr: Optional[bool] = None,
) -> Layer:
    require(
        act is None or isinstance(act, Activation), "act is not an activation", "Call it, with ()."
    )
    require(bias_attr in (None, True, False), "bias_attr is not supported", "Give True or False.")
    inputs = list(input) if isinstance(input, (list, tuple)) else [input]
    layer = _layer("fc", name or _next_name("fc_layer"), size, inputs)
    layer.activation, layer.has_bias = act.name if act else "Tanh", bias_attr is not False
    return layer


@offered
def embedding_layer(input: Layer, size: int, name: Optional[str] = None) -> Layer:  # noqa: A002
    layer = _layer("embedding", name or _next_name("embedding"), size, [input])
    require(input.kind == "data", "its input is not a data layer", "Use data_layer.")
    return layer


@offered
def pooling_layer(
    input: Layer,  # noqa: A002
    pooling_type: Optional[Pooling] = None,
    name: Optional[str] = None,
) -> Layer:
    is_embedding = getattr(input, "kind", None) == "embedding"
    require(is_embedding, "only an embedding_layer can be pooled here", "Pass one as its input.")
    kind = pooling_type or Pooling("Max")
    require(isinstance(kind, Pooling), "pooling_type is not a pooling", "Call it, with ().")
    layer = _layer("pooling", name or _next_name("seq_pooling"), input.size, [input])
    layer.pooling = kind.name
    return layer


@offered
def classification_cost(input: Layer, label: Layer, *, name: Optional[str] = None) -> Layer:  # noqa: A002
    cost = _layer("cost", name or "__cost_{}__".format(len(recorded["layers"])), 1, [input, label])
    remedy = "Give the last fc_layer act=SoftmaxActivation()."
    require(input.activation == "Softmax", "the cost's input is not a softmax", remedy)
    require(label.kind == "data", "the cost's label is not a data layer", "Use data_layer.")
    return cost


@offered
def outputs(*layers: Any) -> None:
    given = [x for each in layers for x in (each if isinstance(each, (list, tuple)) else [each])]
    is_cost = len(given) == 1 and getattr(given[0], "kind", None) == "cost"
    require(is_cost, "outputs takes one classification_cost here", "Write outputs(cost).")
    recorded["cost"] = given[0]


def _next_name(kind: str) -> str:
    unnamed = sum(layer.name.startswith("__{}_".format(kind)) for layer in recorded["layers"])
    return "__{}_{}__".format(kind, unnamed)


def _layer(kind: str, name: str, size: int, inputs: List[Layer]) -> Layer:
    are_layers = all(isinstance(each, Layer) and each.kind != "cost" for each in inputs)
    require(are_layers, "an input is not a layer", "Pass what data_layer or fc_layer returned.")
    is_size = isinstance(size, int) and size > 0
    require(is_size, "size is {!r}".format(size), "Give a whole number above 0.")
    is_new = name not in (layer.name for layer in recorded["layers"])
    require(is_new and "/" not in name, '"{}" cannot be its name'.format(name), "Choose another.")
    recorded["layers"].append(Layer(kind, name, size, caller(), inputs))
    layer: Layer = recorded["layers"][-1]
    return layer


@offered
def L2Regularization(rate: float) -> Regularization:
    return Regularization(rate)


@offered
def MomentumOptimizer(momentum: Optional[float] = None) -> Optimizer:
    return Optimizer("Momentum", {"momentum": float(momentum or 0)})


@offered
def AdamOptimizer(beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8) -> Optimizer:
    return Optimizer("Adam", {"beta1": beta1, "beta2": beta2, "epsilon": epsilon})


@offered
def AdamaxOptimizer(beta1: float = 0.9, beta2: float = 0.999) -> Optimizer:
    return Optimizer("Adamax", {"beta1": beta1, "beta2": beta2})


@offered
def AdaGradOptimizer() -> Optimizer:
    return Optimizer("Adagrad", {})


@offered
def AdaDeltaOptimizer(rho: float = 0.95, epsilon: float = 1e-6) -> Optimizer:
    return Optimizer("Adadelta", {"rho": rho, "epsilon": epsilon})


@offered
def DecayedAdaGradOptimizer(rho: float = 0.95, epsilon: float = 1e-6) -> Optimizer:
    return Optimizer("RMSProp", {"rho": rho, "epsilon": epsilon})


@offered
def RMSPropOptimizer(rho: float = 0.95, epsilon: float = 1e-6) -> Optimizer:
    return Optimizer("RMSProp", {"rho": rho, "epsilon": epsilon, "centered": True})


for _name in ACTIVATIONS:
    NAMES[_name + "Activation"] = strict(_name + "Activation", functools.partial(Activation, _name))
for _name in ("Avg", "Max", "Sum"):
    NAMES[_name + "Pooling"] = strict(_name + "Pooling", functools.partial(Pooling, _name))
