"""COCO's annotation file, read and checked."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ssd.errors import BadInput

COCO_CATEGORIES = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


@dataclass(frozen=True)
class Box:
    """An annotated box, in pixels from the top left corner."""

    category: int
    x: float
    y: float
    width: float
    height: float
    area: float
    crowd: bool


@dataclass(frozen=True)
class Picture:
    id: int
    file_name: str
    width: int
    height: int
    boxes: list[Box] = field(default_factory=list)


@dataclass(frozen=True)
class Annotations:
    pictures: dict[int, Picture] = field(default_factory=dict)
    categories: dict[int, str] = field(default_factory=dict)

    def add_category(self, entry: Any) -> None:
        self.categories[_new_id(entry, self.categories)] = str(entry["name"])

    def add_picture(self, entry: Any) -> None:
        key = _new_id(entry, self.pictures)
        width, height = _whole(entry, "width"), _whole(entry, "height")
        self.pictures[key] = Picture(key, str(entry["file_name"]), width, height)

    def add_box(self, entry: Any) -> None:
        picture, category = _whole(entry, "image_id"), _whole(entry, "category_id")
        if picture not in self.pictures:
            raise ValueError(f'image_id {picture} is not in "images"')
        if category not in self.categories:
            raise ValueError(f'category_id {category} is not in "categories"')
        box = entry["bbox"]
        if not _is_box(box):
            raise ValueError(f"bbox {json.dumps(box)} is not [x, y, width, height]")
        x, y, width, height = map(float, box)
        area, crowd = float(entry.get("area") or width * height), int(entry.get("iscrowd") or 0)
        self.pictures[picture].boxes.append(Box(category, x, y, width, height, area, bool(crowd)))


def read_annotations(path: Path) -> Annotations:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise BadInput(f"{path} is not JSON: {error}") from error
    annotations = Annotations()
    readers: dict[str, Callable[[Any], None]] = {
        "categories": annotations.add_category,
        "images": annotations.add_picture,
        "annotations": annotations.add_box,
    }
    for name, add in readers.items():
        entries = document.get(name) if isinstance(document, dict) else None
        if not entries or not isinstance(entries, list):
            raise BadInput(f'{path} lists no "{name}". Give a file like instances_val2017.json.')
        for index, entry in enumerate(entries):
            try:
                add(entry)
            except KeyError as error:
                raise BadInput(f"{path}: {name}[{index}] has no {error}") from error
            except (TypeError, ValueError) as error:
                raise BadInput(f"{path}: {name}[{index}]: {error}") from error
    return annotations


def _whole(entry: Any, key: str) -> int:
    """Read a whole number. Some labelling tools write 7 as "7" or 7.0."""
    text = str(entry[key]).removesuffix(".0")
    if not text.isdecimal() or int(text) >= 2**63:
        raise ValueError(f"{key} {json.dumps(entry[key])} is not a whole number")
    return int(text)


def _new_id(entry: Any, taken: dict[int, Any]) -> int:
    if (key := _whole(entry, "id")) in taken:
        raise ValueError(f"id {key} is used twice")
    return key


def _is_box(box: Any) -> bool:
    if not isinstance(box, list) or len(box) != 4:
        return False
    return all(math.isfinite(float(number)) for number in box) and min(map(float, box[2:])) >= 0
