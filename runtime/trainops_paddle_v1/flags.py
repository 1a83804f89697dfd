"""The flags of `paddle train`."""

from typing import Any, Dict, List, NamedTuple, Optional

from trainops_paddle_v1.errors import Mistake, Place, did_you_mean

SWITCH = {"true": True, "1": True, "false": False, "0": False}


class Flags(NamedTuple):
    config: str = ""
    save_dir: str = ""
    trainer_count: int = 1
    log_period: int = 100
    dot_period: int = 1
    num_passes: int = 100
    use_gpu: Optional[bool] = None
    show_parameter_stats_period: int = 0
    config_args: Dict[str, str] = {}  # noqa: RUF012
    init_model_path: str = ""
    start_pass: int = 0
    saving_period: int = 1
    save_only_one: bool = False
    test_period: int = 0
    test_all_data_in_one_period: bool = True
    """Every test reads all of test.list, whatever this says."""
    seed: int = 1
    gpu_id: int = 0
    local: bool = True
    job: str = "train"


AT_LEAST_ONE = ("trainer_count", "log_period", "num_passes", "saving_period")
SWITCHES = ("use_gpu", "save_only_one", "test_all_data_in_one_period", "local")


def parse_flags(words: List[str], place: Place = ("", 0)) -> Flags:
    found: Dict[str, Any] = {}
    rest = list(words)
    while rest:
        word = rest.pop(0)
        name, equals, text = word.lstrip("-").partition("=")
        check_name(word, place)
        if not equals:
            has_value = rest and not rest[0].startswith("-")
            text = rest.pop(0) if has_value else "true" if name in SWITCHES else ""
        found[name] = _value(name, text, place)
    flags = Flags(**found)
    if not flags.config:
        raise Mistake("there is no --config", "Name the trainer's config.", place)
    if flags.job != "train":
        raise Mistake("--job={} is not supported".format(flags.job), "It can only train.", place)
    if not flags.local:
        raise Mistake("--local is false", "There are no parameter servers. Leave it out.", place)
    return flags


def check_name(word: str, place: Place) -> None:
    name = word.lstrip("-").partition("=")[0]
    if not word.startswith("-") or name not in Flags._fields:
        remedy = did_you_mean(name, Flags._fields) or "Flags are {}.".format(
            ", ".join(Flags._fields)
        )
        problem = '"{}" is not a supported flag of paddle train'.format(word.partition("=")[0])
        raise Mistake(problem, remedy.strip(), place)


def _value(name: str, text: str, place: Place) -> Any:
    default, problem = Flags._field_defaults[name], '--{} cannot be "{}"'.format(name, text)
    if name in SWITCHES:
        if text.lower() not in SWITCH:
            raise Mistake(problem, "Give true or false.", place)
        return SWITCH[text.lower()]
    if name == "config_args":
        pairs = [pair.partition("=") for pair in text.split(",") if pair]
        if not all(equals for _, equals, _ in pairs):
            raise Mistake(problem, "Write it like a=1,b=2.", place)
        return {key.strip(): value for key, _, value in pairs}
    if isinstance(default, int):
        least = int(name in AT_LEAST_ONE)
        if not (text.isdecimal() and int(text) >= least):
            raise Mistake(problem, "Give a whole number, {} or more.".format(least), place)
        return int(text)
    return text
