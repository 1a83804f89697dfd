"""pass-NNNNN folders, in v1's format."""

import os
import re
import shutil
import struct
from typing import Dict, List

from trainops_paddle_v1.errors import Mistake

# Format, bytes in a value, count.
HEADER = struct.Struct("<iIQ")


def folder_of(save_dir: str, number: int) -> str:
    return os.path.join(save_dir, "pass-{:05d}".format(number))


def finished(save_dir: str) -> List[int]:
    names = os.listdir(save_dir) if os.path.isdir(save_dir) else []
    numbers = (int(name[5:]) for name in names if re.fullmatch(r"pass-\d{5,}", name))
    return sorted(n for n in numbers if os.path.exists(folder_of(save_dir, n) + "/done"))


def save(folder: str, parameters: Dict[str, bytes], config: str) -> None:
    """Write a pass folder of float32 parameters. `done` is written last, after an fsync."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    shutil.copyfile(config, os.path.join(folder, os.path.basename(config)))
    files = {name: HEADER.pack(0, 4, len(data) // 4) + data for name, data in parameters.items()}
    for name, content in [*files.items(), ("done", b"ok\n")]:
        with open(os.path.join(folder, name), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def read_parameter(folder: str, name: str, count: int) -> bytes:
    path = os.path.join(folder, name)
    remedy = "Start from a pass folder of this same network."
    if not os.path.isfile(path):
        raise Mistake("does not exist", remedy, (path, 0))
    with open(path, "rb") as file:
        header, values = file.read(HEADER.size), file.read()
    if header != HEADER.pack(0, 4, count) or len(values) != 4 * count:
        raise Mistake("does not hold {} float32 values".format(count), remedy, (path, 0))
    return values
