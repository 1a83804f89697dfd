"""Histories: what a job does in each attempt of each launch, and how the attempt is ended."""

import json
import random
from dataclasses import dataclass, replace

RETRIED = ("crash", "evict", "kill")
INTERRUPTED = ("stop", "evict", "kill", "lose")
"""The endings for which the job waits."""
SAVES = {"whole": 16, "nothing": 2, "junk": 1, "rename": 1, "partial": 2, "empty": 1, "open": 2}
SKIPS = {"whole": 1, "nothing": 8, "junk": 2, "rename": 1}


@dataclass(frozen=True)
class Attempt:
    writes: str = "nothing"
    """Whole, partial or empty weights; whole ones left `open`; a junk config; or a `rename`."""
    logs: str = ""
    """The loss in its log: good, bad or nan."""
    reports: str = ""
    """The loss in its metrics.json: good, bad, nan or null."""
    ends: str = "exit"
    """`evict` and `kill` signal the supervisor and replace it. `lose` kills it for good."""
    damages: str = ""
    """The state file that is spoiled once this attempt's supervisor has gone, and how."""


@dataclass(frozen=True)
class Launch:
    attempts: tuple[Attempt, ...]
    expects: bool = False
    """Whether it has the rule `loss <= 0.5`."""
    stop_on_nan: bool = True
    upload_fails: bool = False

    def is_watched(self, attempt):
        """Whether the watchdog has a NaN to act on."""
        return self.stop_on_nan and attempt.logs == "nan"

    @property
    def retries(self):
        """One too many where it should not be used."""
        last = self.attempts[-1]
        return len(self.attempts) - (last.ends in RETRIED and not self.is_watched(last))


@dataclass(frozen=True)
class History:
    launches: tuple[Launch, ...]
    """Each is a `resume` of the one before, or a `resume --set` if that succeeded."""
    model: str = "model.bin"
    has_glob: bool = False
    """Whether `outputs` is `*`, or else the model's name."""

    def as_text(self):
        return json.dumps(_without_defaults(self))

    @classmethod
    def of_text(cls, text):
        content = json.loads(text)
        launches = (
            Launch(**launch | {"attempts": tuple(Attempt(**a) for a in launch["attempts"])})
            for launch in content["launches"]
        )
        return cls(**content | {"launches": tuple(launches)})


def generate(seed, number):
    """A history depends on nothing but these two, so a longer series begins with a shorter one."""
    dice = random.Random(f"{seed}/{number}")
    model = dice.choice(["model.bin", "model.safetensors", "model.pt"])
    # Most wrong verdicts need a job that skips its work, or several mishaps of one kind.
    later_writes, damage_rate = dice.choice([SAVES, SKIPS]), dice.choice([0, 0, 0.1, 0.4])
    launches = [
        _launch(dice, model, [later_writes if index else SAVES, later_writes], damage_rate)
        for index in range(_pick(dice, {1: 2, 2: 6, 3: 3, 4: 1}))
    ]
    return History(tuple(launches), model, has_glob=dice.random() < 0.3)


def simpler(history):
    """Yield the playable histories that are one step simpler."""
    for candidate in _simpler(history):
        if all(_is_playable(launch, candidate.model) for launch in candidate.launches):
            yield candidate


def _launch(dice, model, writes, damage_rate):
    """`writes` has the odds for its first attempt, and for the others."""
    before = [dice.choice([*RETRIED, "evict"]) for _ in range(_pick(dice, {0: 6, 1: 3, 2: 1}))]
    last = _pick(dice, {"exit": 18, "crash": 1, "stop": 1, "evict": 2, "kill": 1, "lose": 1})
    while True:
        attempts = (
            _attempt(dice, ends, writes[index > 0], damage_rate)
            for index, ends in enumerate([*before, last])
        )
        launch = Launch(
            tuple(attempts),
            expects=dice.random() < 0.6,
            stop_on_nan=dice.random() < 0.7,
            upload_fails=dice.random() < 0.3,
        )
        if _is_playable(launch, model):
            return launch


def _attempt(dice, ends, writes, damage_rate):
    files = ["evidence", "order", "report"] if ends in ("evict", "kill") else ["evidence"]
    damage = f"{dice.choice(files)} {dice.choice(['emptied', 'absurd'])}"
    return Attempt(
        writes=_pick(dice, writes),
        logs=_pick(dice, {"": 6, "good": 6, "bad": 2, "nan": 1.5}),
        reports=_pick(dice, {"": 11, "good": 5, "bad": 3, "nan": 1.5, "null": 1}),
        ends=ends,
        damages=damage if dice.random() < damage_rate else "",
    )


def _is_playable(launch, model):
    """Leave out what no supervisor could know, and what would be a race with the watchdog."""
    for attempt in launch.attempts:
        is_cut_unseen = attempt.writes == "partial" and model == "model.bin"
        if is_cut_unseen and attempt.ends in ("exit", "evict"):
            return False
        is_replaced = attempt.ends in ("evict", "kill")
        if attempt.damages.startswith(("order", "report")) and not is_replaced:
            return False
        if launch.is_watched(attempt) and (attempt.ends in ("kill", "lose") or attempt.damages):
            return False
    for attempt in launch.attempts[:-1]:
        is_same_supervisor = attempt.ends == "crash" and attempt.damages
        if attempt.ends not in RETRIED or launch.is_watched(attempt) or is_same_supervisor:
            return False
    return True


def _pick(dice, weights):
    return dice.choices(list(weights), list(weights.values()))[0]


def _simpler(item):
    for name, field in item.__dataclass_fields__.items():
        value = getattr(item, name)
        if not isinstance(value, tuple):
            if value != field.default:
                yield replace(item, **{name: field.default})
            continue
        for index in range(len(value) if len(value) > 1 else 0):
            yield replace(item, **{name: value[:index] + value[index + 1 :]})
        for index, part in enumerate(value):
            for other in _simpler(part):
                yield replace(item, **{name: (*value[:index], other, *value[index + 1 :])})


def _without_defaults(item):
    return {
        name: list(map(_without_defaults, value)) if isinstance(value, tuple) else value
        for name, field in item.__dataclass_fields__.items()
        if (value := getattr(item, name)) != field.default
    }
