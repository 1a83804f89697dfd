"""The network's arithmetic, the data and the schedule, each alone."""

import pytest

pytestmark = pytest.mark.slow


def test_anchors_box_coding_matching_and_the_loss(ssd):
    code = """
        import tensorflow as tf
        from ssd import anchors, loss, network

        boxes = tf.constant([[0.1, 0.2, 0.5, 0.9], [0.7, 0.7, 0.71, 0.72]])
        offsets, classes = anchors.match(boxes, tf.constant([5, 80]))
        nothing = anchors.match(tf.zeros([0, 4]), tf.zeros([0], tf.int32))
        truth = tf.stack([offsets, nothing[0]]), tf.stack([classes, nothing[1]])
        net = network.Network(width=64, categories=80, seed=0)
        answer = {
            "anchors": (anchors.ANCHORS * 300).tolist(),
            "offset": anchors.encode(tf.constant([[0.0, 0.0, 0.14, 0.07]]))[0],
            "decoded": [anchors.decode(offsets)[classes == number] for number in (5, 80)],
            "matched to nothing": tf.reduce_sum(nothing[1]),
            "loss": loss.detection_loss(truth[0] + 2, tf.zeros([2, 8732, 81]), *truth),
            "outputs": [list(x.shape) for x in net(tf.zeros([1, 300, 300, 3]))],
            "backbone": sum(v.shape.num_elements() for v in net.backbone.values() if v.trainable),
        }
        """
    answer = ssd.ask(code)
    anchors = answer["anchors"]
    assert len(anchors) == 8732
    assert anchors[0] == pytest.approx([4, 4, 21, 21])
    assert anchors[5] == pytest.approx([4, 12, 30.74, 30.74], abs=0.01)
    assert anchors[-1] == pytest.approx([150, 150, 300, 184.55], abs=0.01)
    assert answer["offset"] == pytest.approx([170 / 21, 65 / 21, 5 * 0.6931, 0], abs=1e-3)
    large, tiny = answer["decoded"]
    assert len(large) > 1
    assert large == [pytest.approx([0.1, 0.2, 0.5, 0.9], abs=1e-5)] * len(large)
    assert tiny == [pytest.approx([0.7, 0.7, 0.71, 0.72], abs=1e-5)]
    assert answer["matched to nothing"] == 0
    # Four offsets that are 2 off, and ln 81 for a positive and its three negatives; two images.
    assert answer["loss"] == pytest.approx((4 * 1.5 + 4 * 4.39445) / 2, abs=1e-3)
    assert answer["outputs"] == [[1, 8732, 4], [1, 8732, 81]]
    # ResNet-34's 21,797,672 parameters, less its fourth group and its classifier.
    assert answer["backbone"] == 21_797_672 - 13_114_368 - 513_000


def test_shards_are_disjoint_and_augmented_boxes_stay_on_their_objects(ssd, shapes):
    code = """
        import glob, sys
        import numpy as np, tensorflow as tf
        from ssd.augment import augment
        from ssd.data import Shard
        from ssd.rank import Rank

        files = sorted(glob.glob(sys.argv[1] + "/tfrecord/train*"))
        shares = [
            [[hash(r.numpy()) for r in Shard(files, Rank(i, size)).records(i)] for i in range(size)]
            for size in (4, 16)
        ]
        image = np.zeros((200, 400, 3), np.uint8)
        image[20:120, 40:160] = 255
        box, errors = tf.constant([[0.1, 0.1, 0.6, 0.4]]), []
        tf.random.set_seed(0)
        for _ in range(40):
            pixels, boxes, _ = augment(image, box, tf.ones(1), (99, 99))
            light = np.argwhere(pixels[..., 0] > (np.min(pixels) + np.max(pixels)) / 2) / 98
            if len(boxes) and len(light):
                errors.append(float(np.abs(boxes[0] - [*light.min(0), *light.max(0)]).max()))
        answer = shares, errors
        """
    shares, errors = ssd.ask(code, shapes)
    for ranks in shares:
        records = [record for share in ranks for record in share]
        assert len(records) == len(set(records)) == 6
    assert len(errors) > 30
    assert max(errors) < 0.03


def test_a_perfect_detector_scores_1_so_no_image_is_dropped_and_none_may_be_missing(ssd, shapes):
    code = """
        import glob, sys
        from pathlib import Path
        import numpy as np, tensorflow as tf
        from ssd import anchors, coco, evaluation
        from ssd.errors import BadInput
        from ssd.group import Group
        from ssd.inputs import Inputs
        from ssd.rank import Rank

        truth = coco.read_annotations(Path(sys.argv[1], "annotations/instances_val.json"))
        files = sorted(glob.glob(sys.argv[1] + "/tfrecord/val*"))
        inputs = Inputs([], files, truth)
        ids = evaluation.images_to_evaluate(inputs, None)

        def targets(p):
            boxes = [[b.y, b.x, b.y + b.height, b.x + b.width] for b in p.boxes]
            classes = [inputs.categories.index(b.category) + 1 for b in p.boxes]
            boxes = (np.array(boxes) / ([p.height, p.width] * 2)).astype("f")
            return anchors.match(boxes, tf.constant(classes))

        offsets, classes = map(tf.stack, zip(*(targets(truth.pictures[key]) for key in ids)))
        seen = tf.Variable(0)

        def oracle(images):
            end = seen.assign_add(tf.shape(images)[0])
            batch = slice(end - tf.shape(images)[0], end)
            return offsets[batch], 20 * tf.one_hot(classes[batch], 4)

        answer = {
            "perfect": evaluation.evaluate(oracle, Group(Rank()), inputs, ids, batch=3)["AP"],
            "blind": evaluation.score(truth, {key: np.zeros((200, 6)) for key in ids})["AP"],
            "first": evaluation.images_to_evaluate(Inputs([], files[:4], truth), 2),
        }
        try:
            evaluation.images_to_evaluate(Inputs([], files[:4], truth), None)
        except BadInput as error:
            answer["missing"] = str(error)
        """
    assert ssd.ask(code, shapes) == {
        "perfect": 1,
        "blind": 0,
        "first": [1, 2],
        "missing": "3 image(s), such as id 5, are in --val_json_file "
        "but not in --validation_file_pattern",
    }


def test_fps_is_the_whole_jobs_images_over_the_time_after_the_first_step(ssd):
    code = """
        from ssd.speed import Speed
        speed = Speed(images_per_step=24, clock=iter([50, 52, 54, 55]).__next__)
        answer = []
        for steps in (3, 1):
            for _ in range(steps):
                speed.step_ended()
            answer.append(speed.lap())
        answer.append(speed.totals()["fps"])
        """
    assert ssd.ask(code) == [12, 24, 72 / 5]


@pytest.mark.parametrize(
    ("flags", "ranks", "steps", "peak"),
    [
        ("--train_batch_size=32 --num_epochs=1", 8, 54000, 0.024),
        ("--train_batch_size=64 --max_steps=1000", 1, 500, 0.006),
        ("--train_batch_size=32 --max_steps=3", 16, 1, 0.048),
        ("--train_batch_size=32 --num_epochs=1 --mode=train", 2, 1875, 0.006),
        ("--train_batch_size=32 --max_steps=100 --mode=train", 2, 50, 0.006),
    ],
)
def test_length_and_learning_rate_follow_the_vendors_rules(ssd, flags, ranks, steps, peak):
    code = f"""
        from ssd.flags import parse_flags
        from ssd.schedule import Schedule
        schedule = Schedule(parse_flags(), {ranks})
        epochs = [epoch / schedule.epoch(1) for epoch in (0.4, 53, 200)]
        answer = [schedule.length()[0], *map(schedule.learning_rate, epochs)]
        """
    expected = [steps, peak / 2, peak * 0.505, peak / 100]
    assert ssd.ask(code, *flags.split()) == pytest.approx(expected)


def test_the_chief_is_rank_0_and_workers_follow(ssd):
    code = """
        import json
        from ssd.rank import find_rank
        cluster = {"worker": ["b:1", "a:2"], "chief": ["a:1"]}
        config = {"cluster": cluster, "task": {"type": "worker", "index": 1}}
        answer = vars(find_rank({"TF_CONFIG": json.dumps(config)}))
        """
    assert ssd.ask(code) == {"index": 2, "size": 3, "on_host": 1}
