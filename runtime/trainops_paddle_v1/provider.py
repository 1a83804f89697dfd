"""What a provider imports as paddle.trainer.PyDataProvider2."""

from typing import Any, Callable, Dict, Iterable, NamedTuple, Optional

from trainops_paddle_v1.errors import Place, caller
from trainops_paddle_v1.helpers import require, strict

KINDS = ("dense_vector", "sparse_binary_vector", "sparse_vector", "integer_value")
SEQUENCE = "integer_value_sequence"


class InputType(NamedTuple):
    kind: str
    size: int


class CacheType:
    NO_CACHE = 0
    CACHE_PASS_IN_MEM = 1


class SequenceType:
    NO_SEQUENCE = 0
    SEQUENCE = 1


class Provider(NamedTuple):
    generator: Callable[[Any, str], Iterable[Any]]
    input_types: Any
    should_shuffle: Optional[bool]
    is_cached: bool
    init_hook: Optional[Callable[..., None]]
    place: Place


def provider(
    input_types: Any = None,
    should_shuffle: Optional[bool] = None,
    *,
    cache: int = CacheType.NO_CACHE,
    init_hook: Optional[Callable[..., None]] = None,
) -> Callable[[Callable[[Any, str], Iterable[Any]]], Provider]:
    require(not callable(input_types), "@provider has no arguments", "Give it input_types.")
    require(cache in (0, 1), "cache is not a CacheType", "Use NO_CACHE or CACHE_PASS_IN_MEM.")
    place = caller()
    return lambda code: Provider(code, input_types, should_shuffle, bool(cache), init_hook, place)


def _maker(kind: str) -> Callable[..., Any]:
    def make(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
        require(isinstance(dim, int) and dim > 0, "{}({!r})".format(kind, dim), "Give its size.")
        is_known = not seq_type or (kind, seq_type) == ("integer_value", SequenceType.SEQUENCE)
        require(is_known, "a sequence of {} is not supported".format(kind), "Use " + SEQUENCE + ".")
        return InputType(SEQUENCE if seq_type else kind, dim)

    return strict(kind, make)


NAMES: Dict[str, Any] = {kind: _maker(kind) for kind in (*KINDS, SEQUENCE)}
NAMES.update(provider=strict("provider", provider), CacheType=CacheType, SequenceType=SequenceType)
