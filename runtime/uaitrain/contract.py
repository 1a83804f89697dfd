"""The fixed flags: whoever starts a script sets them, and the script only reads them."""

import os
from typing import List, NamedTuple, Union

WORK_DIR = "/data"
DATA_DIR = "/data/data"
OUTPUT_DIR = "/data/output"


class Flag(NamedTuple):
    name: str
    default: Union[str, int]
    meaning: str


def fixed_flags() -> List[Flag]:
    """Return the flags. They default to the run's folders, in case a launcher drops them."""
    data = os.environ.get("TRAINOPS_DATA_DIR", DATA_DIR)
    output = os.environ.get("TRAINOPS_OUTPUT_DIR", OUTPUT_DIR)
    return [
        Flag("work_dir", WORK_DIR, "The folder that holds the code."),
        Flag("data_dir", data, "The folder that holds the inputs."),
        Flag("output_dir", output, "Where models and checkpoints go. A restart finds them there."),
        Flag("log_dir", output, "Where TensorBoard summaries go."),
        Flag("num_gpus", 0, "How many GPUs this process has."),
    ]
