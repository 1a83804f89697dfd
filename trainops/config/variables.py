"""The names and values of a job's `env` and `secrets`."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from trainops.config.schema import Mistake
from trainops.config.values import LIST_OF_SCALARS, SCALAR, as_list, written_as

SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
"""A job's value goes in front of the one that the process would have had."""
RESERVED = {
    r"TRAINOPS_\w*|REPLICA_INDEX": "Choose another name.",
    r"(LOCAL_|GROUP_|ROLE_|NODE_)?RANK|(LOCAL_|GROUP_|ROLE_)?WORLD_SIZE|MASTER_(ADDR|PORT)"
    r"|TORCHELASTIC_(RUN_ID|RESTART_COUNT|MAX_RESTARTS|USE_AGENT_STORE)|TF_CONFIG"
    r"|PADDLE_(TRAINER_ID|TRAINERS_NUM|TRAINER_ENDPOINTS|CURRENT_ENDPOINT)"
    r"|RANK_(ID|SIZE|TABLE_FILE)": "It follows from `framework`, `replicas` and `processes`.",
    r"(CUDA|NVIDIA|ASCEND|ASCEND_RT)_VISIBLE_DEVICES|(ASCEND_)?DEVICE_(ID|INDEX)": (
        "Ask for cards under `resources`, as in {gpu: 1}."
    ),
    r"PYTHONHOME": "Choose the Python with `python`.",
    r"ODPS_CONFIG_FILE_PATH": "It names the environment's MaxCompute account.",
}


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise Mistake("is not a variable's name", "Use letters, digits and _, with no digit first.")
    for pattern, remedy in RESERVED.items():
        if re.fullmatch(pattern, name):
            raise Mistake("is set by trainops", f"Remove it. {remedy}")
    return name


def _value(value: object) -> str:
    if value is None:
        raise Mistake("has no value", 'Give one, or "". To take it from the shell, use `secrets`.')
    if not isinstance(value, str):
        raise Mistake("must be a single value", "Put it in quotes.")
    if "\0" in value:
        raise Mistake("holds a NUL character", "No variable can hold one.")
    return value


def _secret_names(value: object) -> object:
    """No message quotes an item, since it may be the secret itself."""
    names = as_list(value)
    if not isinstance(names, list) or not all(isinstance(n, str) and "=" not in n for n in names):
        remedy = "Write [HF_TOKEN]. The values come from trainops_secrets or the shell."
        raise Mistake("must be a list of names, with no values", remedy)
    return [name.strip() for name in names]


def _secret_name(name: str) -> str:
    if name in SEARCH_PATHS:
        raise Mistake("is a search path, and no secret", "Set it under `env`.")
    if re.fullmatch(r"hf_[A-Za-z0-9]{30,}|[0-9a-f]{40}", name):
        raise Mistake("is a token, and not its name", "Write HF_TOKEN, or what the script reads.")
    return _name(name)


Env = dict[
    Annotated[str, AfterValidator(_name)],
    Annotated[str, BeforeValidator(_value), written_as(*SCALAR)],
]
SecretNames = Annotated[
    list[Annotated[str, AfterValidator(_secret_name)]],
    BeforeValidator(_secret_names),
    AfterValidator(lambda names: sorted(set(names))),
    LIST_OF_SCALARS,
]
