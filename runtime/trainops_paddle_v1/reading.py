"""A provider's rows, each checked against its types and the network's data layers."""

import codecs
import logging
import numbers
import types
from typing import Any, Dict, Iterator, List, Tuple

from trainops_paddle_v1.errors import Mistake, explained
from trainops_paddle_v1.file_list import listed_files
from trainops_paddle_v1.loading import load_provider
from trainops_paddle_v1.model import Layer, Model, Source
from trainops_paddle_v1.provider import SEQUENCE, InputType


class Reader:
    def __init__(self, model: Model, source: Source, is_train: bool) -> None:
        self.provider, self.layers = load_provider(source), model.data_layers
        self.list_file, self.files = source.list_file, listed_files(source)
        self.settings = types.SimpleNamespace(
            input_types=self.provider.input_types,
            should_shuffle=self.provider.should_shuffle,
            logger=logging.getLogger("provider"),
        )
        if self.provider.init_hook:
            try:
                given = dict(source.args, is_train=is_train, file_list=self.files)
                self.provider.init_hook(self.settings, **given)
            except Exception as error:
                raise explained(error, self.provider.place[0]) from error
        wish = self.settings.should_shuffle
        self.shuffles = is_train if wish is None else bool(wish)
        declared = getattr(self.settings, "slots", None) or self.settings.input_types
        self.is_by_name = isinstance(declared, dict)
        self.types = self._match(declared, model.cost)
        """The input types, in the order of the data layers and of each row's values."""

    def rows(self) -> Iterator[List[Any]]:
        count = 0
        for file in self.files:
            number = 1
            try:
                for row in self.provider.generator(self.settings, file):
                    yield self._checked(row, (file, number))
                    number += 1
            except Exception as error:
                raise self._explain(error, file, number) from error
            count += number - 1
        if not count:
            raise Mistake("its files give no rows", "Check them.", (self.list_file, 0))

    def _match(self, declared: Any, cost: Layer) -> List[InputType]:
        names, place = [layer.name for layer in self.layers], self.provider.place
        if self.is_by_name and set(declared) != set(names):
            problem = "input_types has {}, and the config's data layers are {}".format(
                ", ".join(map(str, declared)), ", ".join(names)
            )
            raise Mistake(problem, "Use the same names in both, and in what is yielded.", place)
        found = [declared[name] for name in names] if self.is_by_name else list(declared or ())
        if len(found) != len(names) or not all(isinstance(each, InputType) for each in found):
            problem = "input_types must give a type to each of {}".format(", ".join(names))
            raise Mistake(problem, "Set it in @provider, or as settings.input_types.", place)
        classes, label = cost.inputs[0].size, cost.inputs[1]
        for layer, own in zip(self.layers, found):
            if layer is label and (own.kind != "integer_value" or own.size > classes):
                problem = "{} is {}({}), for {} classes".format(layer.name, *own, classes)
                raise Mistake(problem, "Use integer_value({}).".format(classes), place)
            if layer is not label and own.size != layer.size:
                problem = "its size is {}, and the provider gives {}({})".format(layer.size, *own)
                raise Mistake(problem, "Make the two agree.", layer.place)
        _check_sequences(cost, dict(zip(names, found)))
        return found

    def _checked(self, row: Any, place: Tuple[str, int]) -> List[Any]:
        names = [layer.name for layer in self.layers]
        if isinstance(row, dict) != self.is_by_name:
            forms = ("a dict", "no dict") if self.is_by_name else ("a list", "a dict")
            problem = "input_types is {}, and the provider yields {}".format(*forms)
            remedy = "Make both dicts, with the keys {}.".format(", ".join(names))
            raise Mistake(problem, remedy, self.provider.place)
        if (set(row) != set(names)) if self.is_by_name else (len(row) != len(names)):
            got = ", ".join(map(str, row)) if self.is_by_name else "{} values".format(len(row))
            problem = "the provider yields {}, and the data layers are {}".format(
                got, ", ".join(names)
            )
            raise Mistake(problem, "Yield a value for each, by that name.", self.provider.place)
        values = [row[name] for name in names] if self.is_by_name else list(row)
        for at, own in enumerate(self.types):
            # A copy, since a provider may reuse its list, or give Python 3's lazy map().
            values[at] = values[at] if own.kind == "integer_value" else list(values[at])
            fault = _fault(values[at], own)
            if fault:
                problem = "row {}: {} {}".format(place[1], names[at], fault)
                raise Mistake(problem, "Fix the row, or {}({}).".format(*own), place)
        return values

    def _explain(self, error: Exception, file: str, number: int) -> Mistake:
        if isinstance(error, Mistake):
            return error
        found = explained(error, self.provider.place[0])
        if isinstance(error, NameError):  # No row is to blame.
            return found
        with open(file, "rb") as data:
            first = data.readline(1 << 24)
        if first.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE)):
            found.remedy = "The file has a byte-order mark. Save it as plain UTF-8."
        elif "too many values" in str(error) and first.rstrip().endswith(b";"):
            found.remedy = "Its rows end in ';'. Write line.strip().rstrip(';').split(';')."
        else:
            found.remedy = "Fix that row, or this line."
        found.problem = "at row {} of {}, {}".format(number, file, found.problem)
        return found


def _check_sequences(cost: Layer, types: Dict[str, InputType]) -> None:
    """A sequence must be embedded and then pooled."""

    def is_sequence(layer: Layer) -> bool:
        if layer.kind == "data":
            return types[layer.name].kind == SEQUENCE
        return layer.kind == "embedding" and is_sequence(layer.inputs[0])

    for layer in cost.below():
        if layer.kind == "embedding":
            if not types[layer.inputs[0].name].kind.startswith("integer_value"):
                remedy = "Have the provider give integer_value or {}.".format(SEQUENCE)
                raise Mistake("its input is not a word's number", remedy, layer.place)
        elif layer.kind == "pooling" and not is_sequence(layer.inputs[0]):
            remedy = "Have the provider give {}.".format(SEQUENCE)
            raise Mistake("its input is not a sequence", remedy, layer.place)
        elif layer.kind == "fc" and any(map(is_sequence, layer.inputs)):
            remedy = "Pass it through embedding_layer and pooling_layer first."
            raise Mistake("its input is a sequence", remedy, layer.place)


def _fault(value: Any, own: InputType) -> str:
    if own.kind == SEQUENCE and not value:
        return "is empty"
    if own.kind == "dense_vector":
        if len(value) != own.size:
            return "has {} values, not {}".format(len(value), own.size)
        return "" if isinstance(value[0], numbers.Real) else "holds text, not numbers"
    ids = [value] if own.kind == "integer_value" else value
    for each in [pair[0] for pair in ids] if own.kind == "sparse_vector" else ids:
        if not (isinstance(each, numbers.Integral) and 0 <= int(each) < own.size):
            return "has {!r}, which is not a whole number from 0 to {}".format(each, own.size - 1)
    return ""
