"""COCO AP by pycocotools. The ranks share the images, and rank 0 scores what they found."""

import contextlib
import io
from collections import Counter
from typing import Any

import numpy as np
import tensorflow as tf
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ssd import anchors, data
from ssd.coco import Annotations, Box
from ssd.errors import BadInput
from ssd.group import Group
from ssd.inputs import Inputs
from ssd.network import Network

NMS_IOU = 0.5
MIN_SCORE = 0.05
MAX_BOXES = 200
PRECISIONS = ("AP", "AP50", "AP75", "APs", "APm", "APl")
RECALLS = ("ARmax1", "ARmax10", "ARmax100", "ARs", "ARm", "ARl")


def images_to_evaluate(inputs: Inputs, limit: int | None) -> list[int]:
    """Return the image ids in record order. Raise if records and annotations disagree."""
    ids, known = data.image_ids(inputs.validation), inputs.truth.pictures
    if not ids:
        raise BadInput("--validation_file_pattern holds no records")
    strays = {
        "in --validation_file_pattern but not in --val_json_file": set(ids) - set(known),
        "in --validation_file_pattern twice": {key for key, n in Counter(ids).items() if n > 1},
    }
    if limit is None or limit > len(ids):
        strays["in --val_json_file but not in --validation_file_pattern"] = set(known) - set(ids)
    for where, keys in strays.items():
        if keys:
            raise BadInput(f"{len(keys)} image(s), such as id {min(keys)}, are {where}")
    return ids[:limit]


def evaluate(
    network: Network, group: Group, inputs: Inputs, ids: list[int], batch: int
) -> dict[str, float]:
    rank = group.rank
    spec = tf.TensorSpec([None, *data.SIZE, 3])
    detect = tf.function(lambda images: _detect(network, images), [spec], autograph=False)
    batches = data.validation_batches(inputs.validation, len(ids), rank, batch)
    own = np.array([rows for images in batches for rows in detect(images).numpy()])
    found = group.gather(own.ravel()).reshape(-1, MAX_BOXES, 6)
    order = [key for index in range(rank.size) for key in ids[index :: rank.size]]
    print(f"Evaluated {len(found)} of {len(inputs.truth.pictures)} images")
    return group.on_lead(lambda: score(inputs.truth, dict(zip(order, found, strict=True))))


def _detect(network: Network, images: tf.Tensor) -> tf.Tensor:
    offsets, logits = network(images)
    boxes, scores, classes, _ = tf.image.combined_non_max_suppression(
        anchors.decode(offsets)[:, :, None],
        tf.nn.softmax(logits)[:, :, 1:],
        max_output_size_per_class=MAX_BOXES,
        max_total_size=MAX_BOXES,
        iou_threshold=NMS_IOU,
        score_threshold=MIN_SCORE,
    )
    return tf.concat([boxes, scores[..., None], classes[..., None]], -1)


def score(truth: Annotations, found: dict[int, np.ndarray]) -> dict[str, float]:
    """Return COCO's scores. `found` has rows of box, score (0 in padding) and class index."""
    categories = sorted(truth.categories)
    expected, detected = [], []
    for key, rows in found.items():
        picture = truth.pictures[key]
        expected += [_entry(key, box) for box in picture.boxes]
        for top, left, bottom, right, confidence, index in rows[rows[:, 4] > 0].tolist():
            x, width = left * picture.width, (right - left) * picture.width
            y, height = top * picture.height, (bottom - top) * picture.height
            box = Box(categories[int(index)], x, y, width, height, width * height, crowd=False)
            detected.append(_entry(key, box) | {"score": confidence})

    with contextlib.redirect_stdout(io.StringIO()):
        indexes = [_index(entries, list(found), categories) for entries in (expected, detected)]
        judge = COCOeval(*indexes, iouType="bbox")
        judge.evaluate()
        judge.accumulate()
    judge.summarize()
    return dict(zip(PRECISIONS + RECALLS, judge.stats.tolist(), strict=True))


def _entry(image: int, box: Box) -> dict[str, Any]:
    place = {"bbox": [box.x, box.y, box.width, box.height], "area": box.area}
    return {"image_id": image, "category_id": box.category, "iscrowd": int(box.crowd), **place}


def _index(entries: list[dict[str, Any]], images: list[int], categories: list[int]) -> COCO:
    """Build a COCO index, as `loadRes` fails on no detections. Id 0 would mean unmatched."""
    index = COCO()
    index.dataset = {
        "images": [{"id": key} for key in images],
        "categories": [{"id": key} for key in categories],
        "annotations": [entry | {"id": key} for key, entry in enumerate(entries, start=1)],
    }
    index.createIndex()
    return index
