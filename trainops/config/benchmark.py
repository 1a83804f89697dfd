"""SSD-Resnet34.yaml, the file of the vendor's benchmark.sh."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from trainops.config import overrides
from trainops.config.document import Document, read_yaml
from trainops.config.schema import Mistake, Section, validate
from trainops.config.values import NUMBER, Count, PathText, Text, as_list, count, one_of
from trainops.errors import Finding, InputError, did_you_mean, listing, raise_on_errors

MODEL = "SSD-Resnet34"
SECTION = "tensorflow_config"
HARDWARE = ("1p", "2p", "4p", "8p", "cluster")
DATA_KEYS = ("training_file_pattern", "validation_file_pattern", "val_json_file")
PATH_KEYS = (*DATA_KEYS, "resnet_checkpoint")
CARD_COUNTS = (1, 2, 4, 8, 16)


def _positive(number: int) -> int:
    if not number:
        raise Mistake("is 0", "Use 1 or more.")
    return number


def _epochs(text: str) -> str:
    if not (re.fullmatch(NUMBER, text) and float(text)):
        raise Mistake(f'is not a number above 0 ("{text}")', "Write it like 1 or 0.5.")
    return text


def _mode(value: object) -> str:
    mode = one_of("mode", "train_and_eval", "train", "eval", "evaluate")(value)
    return "eval" if mode == "evaluate" else mode


def _group(value: object) -> tuple[int, ...]:
    items = as_list(value)
    words = (
        re.split(r"[\s,，;、]+", " ".join(map(str, items)).strip())
        if isinstance(items, list)
        else []
    )
    cards = tuple(map(count, words))
    if len(set(cards)) < len(cards) or not cards:
        raise Mistake("must name each card once", "Write it like 0 1 2 3.")
    return cards


def _model_dir(text: str) -> str:
    path = PurePosixPath(text)
    if ".." in path.parts or text.startswith("~") or not path.name:
        raise Mistake(f'("{text}") is not a usable folder', "Give a name, or an absolute path.")
    return str(path)


def _image(text: str) -> str:
    if text and not re.fullmatch(r"\w[\w./:@-]*", text, re.ASCII):
        raise Mistake(f'is not the name of an image ("{text}")', "Write it like NAME:TAG.")
    return text


Positive = Annotated[Count, AfterValidator(_positive)]
Group = Annotated[tuple[int, ...], PlainValidator(_group)]


class Values(Section):
    train_batch_size: Positive = 32
    """The batch size of each rank."""
    training_file_pattern: PathText = ""
    resnet_checkpoint: PathText = ""
    validation_file_pattern: PathText = ""
    val_json_file: PathText = ""
    eval_batch_size: Positive = 32
    num_epochs: Annotated[Text, AfterValidator(_epochs)] = "1"
    model_dir: Annotated[PathText, AfterValidator(_model_dir)] = "result_npu"
    max_steps: Positive = 432000
    runmode: Annotated[str, BeforeValidator(_mode)] = "train_and_eval"
    device_group_1p: Group = (0,)
    device_group_2p: Group = (0, 1)
    device_group_4p: Group = (0, 1, 2, 3)
    mpirun_ip: Text = ""
    docker_image: Annotated[Text, AfterValidator(_image)] = ""


class _File(Section):
    noun: ClassVar[str] = "section"

    tensorflow_config: Values
    """It holds all the other keys, indented."""


@dataclass(frozen=True)
class Benchmark:
    values: Values
    document: Document = field(repr=False)

    def where(self, key: str) -> str:
        return self.document.where((SECTION, key))

    @property
    def data_keys(self) -> tuple[str, ...]:
        """The files that this mode reads, the checkpoint aside."""
        return {"train": DATA_KEYS[:1], "eval": DATA_KEYS[1:]}.get(self.values.runmode, DATA_KEYS)

    def group(self, hardware: str) -> tuple[int, ...]:
        key, size = f"device_group_{hardware}", int(hardware.removesuffix("p"))
        cards: tuple[int, ...] = getattr(self.values, key, tuple(range(size)))
        if len(cards) != size:
            problem = f"{key} names {len(cards)} cards, and {hardware} takes {size}"
            raise InputError.at(self.where(key), problem, "Separate their ids by spaces.")
        return cards

    def cluster(self) -> dict[str, int]:
        """The number of cards at each address."""
        text = re.sub(r"\s*[:：]\s*", ":", self.values.mpirun_ip)
        parts = [part.rpartition(":") for part in re.split(r"[\s,，;、]+", text) if part]
        counts = {address: int(n) for address, _, n in parts if address and n.isdecimal()}
        if not parts or len(counts) != len(parts):
            problem = f'mpirun_ip must name each host once, with its cards ("{text}")'
        elif len(set(counts.values())) > 1 or not set(counts.values()) <= set(CARD_COUNTS):
            problem = "mpirun_ip must give every host the same number of cards: 1, 2, 4 or 8"
        else:
            return counts
        raise InputError.at(self.where("mpirun_ip"), problem, "Write it like ADDRESS:8,ADDRESS:8.")


def load_benchmark(file: Path, sets: Iterable[str] = ()) -> Benchmark:
    if not file.exists():
        remedy = f"Name yours with -y or --yaml. docs/examples/{MODEL}.yaml shows its keys."
        raise InputError.at(file, "does not exist", remedy)
    document = read_yaml(file)
    for key, text in overrides.pairs("--set", sets):
        overrides.assign(
            document, (SECTION, key.removeprefix(f"{SECTION}.")), text or None, "--set"
        )
    values = validate(_File, document).tensorflow_config
    # The old tool took a relative path from a folder that it had only just made.
    given = {key: text for key in PATH_KEYS if (text := getattr(values, key))}
    start = {k: Path() if document.where((SECTION, k)) == "--set" else file.parent for k in given}
    absolute = {key: os.path.abspath(start[key] / text) for key, text in given.items()}  # noqa: PTH100
    benchmark = Benchmark(values.model_copy(update=absolute), document)
    raise_on_errors(
        Finding(benchmark.where(key), f"{key} is missing", f"runmode {values.runmode} needs it.")
        for key in benchmark.data_keys
        if key not in given
    )
    return benchmark


def parse_hardware(text: str) -> list[str]:
    words = [word.strip().lower() for word in text.split(",")]
    sizes = ["cluster" if word == "ct" else word for word in words]
    remedy = f"Give {listing([*HARDWARE, 'ct'], 'or')}, or several, as in 1p,4p,8p."
    raise_on_errors(
        Finding("hardware", f'"{size}" is not a size', did_you_mean(size, HARDWARE) + remedy)
        for size in sizes
        if size not in HARDWARE
    )
    return list(dict.fromkeys(sizes))
