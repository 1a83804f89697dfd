"""The folder that a project runs in: its code, with each input beside it under its name.

Old projects use relative paths such as data/train.txt, and in a container `data` is taken.
"""

import os
from typing import Mapping


def link_together(folder: str, code: str, inputs: Mapping[str, str]) -> None:
    """Fill `folder` with links to the code and inputs. An input hides code of the same name."""
    for place, path in inputs.items():
        os.makedirs(os.path.dirname(os.path.join(folder, place)), exist_ok=True)
        os.symlink(path, os.path.join(folder, place))
    for name in os.listdir(code):
        if not os.path.lexists(os.path.join(folder, name)):
            os.symlink(os.path.join(code, name), os.path.join(folder, name))
