"""COCO's annotations and images, to TFRecords."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from tests.integration.ssd.program import JOB, finish

pytestmark = pytest.mark.slow


@pytest.fixture
def coco(shapes, tmp_path):
    """Annotations of the folder images/, to change and convert."""
    shutil.copytree(shapes / "val", tmp_path / "images")
    return json.loads((shapes / "annotations/instances_val.json").read_text())


def convert(ssd, coco, status=0):
    (ssd.folder / "coco.json").write_text(json.dumps(coco), encoding="utf-8-sig")
    words = JOB / "convert_coco.py", "coco.json", "images", "out/val", "--shards=2"
    return finish(ssd.start(*words), status)


def test_the_converter_writes_the_vendors_keys_and_keeps_images_without_boxes(ssd, coco):
    width, height = coco["images"][0]["width"], coco["images"][0]["height"]
    box = [width / 4, height / 2, width, height / 4]
    coco["annotations"] = [{"image_id": "1", "category_id": 7, "bbox": box, "iscrowd": 1}]
    assert "Wrote 7 images with 1 boxes to 2 files" in convert(ssd, coco)
    code = """
        import tensorflow as tf
        answer = []
        for record in tf.data.TFRecordDataset("out/val-00000-of-00002.tfrecord"):
            features = tf.train.Example.FromString(record.numpy()).features.feature
            lists = {name: getattr(f, f.WhichOneof("kind")).value for name, f in features.items()}
            answer.append({
                name: [x.decode("latin-1") if isinstance(x, bytes) else x for x in values]
                for name, values in lists.items()
            })
        """
    first, *others = ssd.ask(code)
    image = Path(ssd.folder, "images/000001.jpg").read_bytes()
    assert first.pop("image/encoded") == [image.decode("latin-1")]
    assert first == {
        "image/format": ["jpeg"],
        "image/filename": ["000001.jpg"],
        "image/source_id": ["1"],
        "image/key/sha256": [hashlib.sha256(image).hexdigest()],
        "image/height": [height],
        "image/width": [width],
        "image/object/bbox/xmin": [0.25],
        "image/object/bbox/xmax": [1],
        "image/object/bbox/ymin": [0.5],
        "image/object/bbox/ymax": [0.75],
        "image/object/class/label": [7],
        "image/object/class/text": ["triangle"],
        "image/object/is_crowd": [1],
        "image/object/area": [width * height / 4],
    }
    assert [record["image/source_id"] for record in others] == [["3"], ["5"], ["7"]]


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("annotations", {"bbox": [1, 2, -3, 4]}, "annotations[1]: bbox [1, 2, -3, 4] is not"),
        ("annotations", {"category_id": 2}, 'category_id 2 is not in "categories"'),
        ("annotations", {"image_id": 99}, 'image_id 99 is not in "images"'),
        ("images", {"id": 1}, "images[1]: id 1 is used twice"),
        ("images", {"id": "a.jpg"}, 'id "a.jpg" is not a whole number'),
        ("images", {"width": 9}, "but was annotated as 9x"),
        ("images", {"file_name": "gone.jpg"}, "images/gone.jpg (image 2) does not exist"),
        ("images", {"file_name": "cut.jpg"}, "images/cut.jpg (image 2) is not a whole JPEG"),
    ],
)
def test_the_converter_names_a_mistake_and_writes_nothing(ssd, coco, section, change, message):
    (ssd.folder / "images/cut.jpg").write_bytes(
        (ssd.folder / "images/000002.jpg").read_bytes()[:999]
    )
    coco[section][1] |= change
    assert message in convert(ssd, coco, status=2)
    assert list(ssd.folder.glob("out/*")) == []
