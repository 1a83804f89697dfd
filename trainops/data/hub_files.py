"""Which files of a Hugging Face repository a job gets. Many hold their weights several times."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from trainops.config.hub_address import HubAddress

RULES_VERSION = 1
"""Part of a download's name in the caches. Raise it when the choice changes."""
# Of these, the first that a repository has is taken, unless the job's framework has its own.
FORMATS = {
    "pytorch": r"\.(safetensors|bin|pth?|ckpt)(\.index\.json)?$",
    "tensorflow": r"\.(h5|keras)(\.index\.json)?$",
    "paddle": r"\.pdparams(\.index\.json)?$",
    "flax": r"\.msgpack(\.index\.json)?$",
    "onnx": r"\.onnx([._]data\w*)?$",
    "gguf": r"\.gguf$",
    "other": r"\.(ot|tflite|mlmodel|nemo)$|\.(mlpackage|mlmodelc)/|(^|/)openvino[^/]*\.(bin|xml)$",
}
OF_ITS_TRAINING = re.compile(
    r"^(runs|checkpoint-\d+|last-checkpoint)/|^(optimizer|scheduler|rng_state\w*)\.(bin|pth?)$"
)
VARIANT = re.compile(r"\.(fp16|bf16|fp32|non_ema|ema)(?=[.-])")
SAFE_MODEL = re.compile(r"\w*model\b.*\.safetensors")
PICKLED_MODEL = re.compile(r"\w*model\b.*\.bin(\.index.*\.json)?|consolidated\b.*")
PICKLED = (".bin", ".pt", ".pth", ".ckpt")


def preferred_format(framework: str) -> str:
    return framework if framework in FORMATS else "pytorch"


def choose(address: HubAddress, names: Collection[str], preferred: str) -> list[str]:
    """Return what `?files=` matches, or else all but the other copies of a model's weights."""
    if address.files:
        patterns = [f"{each}*" if each.endswith("/") else each for each in address.files]
        return sorted(name for name in names if any(fnmatchcase(name, p) for p in patterns))
    kept = {name for name in names if name != ".gitattributes"}
    if address.kind != "model":
        return sorted(kept)
    if any(_format(name) for name in kept if not OF_ITS_TRAINING.search(name)):
        kept = {name for name in kept if not OF_ITS_TRAINING.search(name)}
    formats = {name: _format(name) for name in kept}
    best = next((each for each in (preferred, *FORMATS) if each in formats.values()), None)
    kept = {name for name in kept if formats[name] in (None, best)}
    plain = {_folder(name) for name in kept if formats[name] and not VARIANT.search(name)}
    kept -= {n for n in kept if formats[n] and VARIANT.search(n) and _folder(n) in plain}
    return sorted(kept - _also_in_safetensors(kept))


def _format(name: str) -> str | None:
    if name.endswith("training_args.bin"):
        return None
    # From the last, since Core ML and OpenVINO also have .bin files.
    return next((kind for kind in reversed(FORMATS) if re.search(FORMATS[kind], name)), None)


def _also_in_safetensors(names: Collection[str]) -> set[str]:
    paths = set(map(PurePosixPath, names))
    safe = {_folder(str(path)) for path in paths if SAFE_MODEL.fullmatch(path.name)}
    return {
        str(path)
        for path in paths
        if (_folder(str(path)) in safe and PICKLED_MODEL.fullmatch(path.name))
        or (path.suffix in PICKLED and path.with_suffix(".safetensors") in paths)
        or ("" in safe and path.parts[0] == "original")
    }


def _folder(name: str) -> str:
    return name.rpartition("/")[0]
