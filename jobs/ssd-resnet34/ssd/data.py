"""Reading TFRecords: each rank its own share."""

from dataclasses import dataclass

import tensorflow as tf

from ssd import anchors
from ssd.augment import augment
from ssd.rank import Rank

SIZE = (anchors.IMAGE_SIZE, anchors.IMAGE_SIZE)
SHUFFLED_RECORDS = 1024
TEXT = tf.io.FixedLenFeature([], tf.string)
FLOATS = tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True)
INTEGERS = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)
EDGES = [f"image/object/bbox/{edge}" for edge in ("ymin", "xmin", "ymax", "xmax")]
LABEL, CROWD = "image/object/class/label", "image/object/is_crowd"


@dataclass(frozen=True)
class Shard:
    """A rank's training records: whole files, or every nth record if the files are too few."""

    all_files: list[str]
    rank: Rank

    @property
    def by_file(self) -> bool:
        return len(self.all_files) >= self.rank.size

    @property
    def files(self) -> list[str]:
        return self.all_files[self.rank.index :: self.rank.size] if self.by_file else self.all_files

    def records(self, seed: int) -> tf.data.Dataset:
        """This rank's records, once each."""
        if not self.by_file:
            return tf.data.TFRecordDataset(self.files).shard(self.rank.size, self.rank.index)
        files = tf.data.Dataset.from_tensor_slices(self.files).shuffle(len(self.files), seed)
        return files.interleave(tf.data.TFRecordDataset, cycle_length=8)


def training_batches(shard: Shard, categories: list[int], batch: int, seed: int) -> tf.data.Dataset:
    """Images with each anchor's offset and class, without end."""

    def prepare(record: tf.Tensor) -> tuple[tf.Tensor, ...]:
        features = dict.fromkeys(EDGES, FLOATS) | {LABEL: INTEGERS, CROWD: INTEGERS}
        example = tf.io.parse_single_example(record, features | {"image/encoded": TEXT})
        image, boxes, classes = augment(_image(example), *_objects(example, categories), SIZE)
        return image, *anchors.match(boxes, classes)

    records = shard.records(seed).shuffle(SHUFFLED_RECORDS, seed).repeat()
    return records.map(prepare, tf.data.AUTOTUNE).batch(batch, drop_remainder=True).prefetch(2)


def image_ids(files: list[str]) -> list[int]:
    batches = tf.data.TFRecordDataset(files).batch(64).map(_ids)
    return [int(key) for keys in batches for key in keys.numpy()]


def validation_batches(files: list[str], count: int, rank: Rank, batch: int) -> tf.data.Dataset:
    """This rank's share of the first `count` images. The last batch may be short."""

    def prepare(record: tf.Tensor) -> tf.Tensor:
        image = _image(tf.io.parse_single_example(record, {"image/encoded": TEXT}))
        return tf.image.resize(image, SIZE) / 255

    records = tf.data.TFRecordDataset(files).take(count).shard(rank.size, rank.index)
    return records.map(prepare, tf.data.AUTOTUNE).batch(batch).prefetch(2)


def _ids(records: tf.Tensor) -> tf.Tensor:
    text = tf.io.parse_example(records, {"image/source_id": TEXT})["image/source_id"]
    return tf.strings.to_number(text, tf.int64)


def _image(example: dict[str, tf.Tensor]) -> tf.Tensor:
    return tf.io.decode_image(example["image/encoded"], channels=3, expand_animations=False)


def _objects(example: dict[str, tf.Tensor], categories: list[int]) -> tuple[tf.Tensor, tf.Tensor]:
    """Boxes and classes, without crowds and boxes of no area."""
    labels = example[LABEL]
    same = labels[:, None] == tf.constant(categories, tf.int64)
    known = tf.reduce_any(same, 1)
    problem = "a training record has a label that is not a category of --val_json_file (or COCO):"
    with tf.control_dependencies([tf.Assert(tf.reduce_all(known), [problem, labels[~known]])]):
        classes = tf.argmax(same, 1, tf.int32) + 1
    boxes = tf.clip_by_value(tf.stack([example[edge] for edge in EDGES], 1), 0, 1)
    crowd = tf.pad(example[CROWD], [[0, tf.size(labels) - tf.size(example[CROWD])]])
    keep = (crowd == 0) & tf.reduce_all(boxes[:, 2:] > boxes[:, :2], 1)
    return boxes[keep], classes[keep]
