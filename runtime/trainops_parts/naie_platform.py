"""Huawei's NAIE platform, where each part is uploaded as a data set entity of its own."""

import importlib
import os
from typing import Any, Callable, List, NamedTuple, Optional

from trainops_parts.errors import PartsError, first_few
from trainops_parts.faults import Paths
from trainops_parts.index import Index


class Sdk(NamedTuple):
    get_data_reference: Callable[..., Any]
    model_path: Callable[[], str]


def find_sdk() -> Optional[Sdk]:
    """Import `softcomai` or the newer `naie`. Off the platform, return None."""
    try:
        sai = importlib.import_module("softcomai")
        return Sdk(
            sai.data_reference.get_data_reference, lambda: sai.context.param(sai.context.MODEL_PATH)
        )
    except ImportError:
        pass
    try:
        datasets, context = map(importlib.import_module, ("naie.datasets", "naie.context"))
        return Sdk(datasets.get_data_reference, context.Context.get_output_path)
    except ImportError:
        return None


def entity_prefix(name: str) -> str:
    """The start of the entities' names: resnet50.pth.tar has resnet50_1, resnet50_2 and so on."""
    return name.lstrip(".").split(".")[0]


def entity_paths(sdk: Sdk, index: Index, dataset: str, prefix: str) -> Paths:
    paths: Paths = []
    missing: List[str] = []
    for number, part in enumerate(index.parts, 1):
        entity = f"{prefix}_{number}"
        try:
            reference = sdk.get_data_reference(dataset=dataset, dataset_entity=entity)
            paths.append(_only_file(list(reference.get_files_paths()), part.name))
        except Exception as error:  # What the SDKs raise is not documented.
            missing.append(f"{part.name} is missing (entity {entity}: {error})")
    if missing:
        raise PartsError(
            f"data set {dataset}",
            first_few(missing, "; "),
            f"Upload each part as its own entity: {prefix}_1, {prefix}_2 and so on. "
            "For other names, set DATASET and ENTITY at the top of this script.",
        )
    return paths


def _only_file(files: List[str], name: str) -> str:
    found = files if len(files) == 1 else [f for f in files if os.path.basename(f) == name]
    if len(found) != 1:
        raise LookupError(f"it holds {len(files)} files")
    return str(found[0])
