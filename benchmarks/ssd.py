"""The SSD example as it stands: a narrow network learns generated shapes from random weights."""

import json
import os
import tempfile

from benchmarks.figure import Figure, sized
from benchmarks.timing import INVOKE, run

TARGET_AP50 = 0.5
SMALLER = sized([], ["--set=args.shapes=32", "--set=args.max_steps=2"])


def measure() -> list[Figure]:
    # Without its `expect`, so that a miss is a figure and not a failure.
    command = INVOKE, "deploy", "--job", "ssd-resnet34", "--set", "expect=", "--json", *SMALLER
    with tempfile.TemporaryDirectory() as home:
        result = json.loads(run(*command, env={**os.environ, "TRAINOPS_HOME": home}))
    metrics = result["metrics"]
    seconds = sum(stage["seconds"] for stage in result["stages"])
    name = (
        f"SSD on {metrics['eval_images']:.0f} held-out generated images (AP {metrics['ap']:.2f}, "
        f"{metrics['global_step']:.0f} steps at {metrics['fps']:.0f} images/s, {seconds:.0f} s)"
    )
    return [Figure(name, metrics["ap50"], TARGET_AP50, "AP50", "above 1x")]
