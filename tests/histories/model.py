"""The true verdict of each launch, by docs/train/verdicts.md and metrics.md.

It is told what each attempt did, so it looks at no file, and shares no code with the supervisor.
"""

import math
from dataclasses import dataclass

CODES = {"crash": "replica_failed", "evict": "evicted", "kill": "replica_lost"}
CODES |= {"stop": "stopped", "lose": "lost"}
ANY = "any"


def loss_of(word, number, in_file):
    """Each attempt's values are its own, so the deciding one shows where it came from."""
    base = {"good": 0.1, "bad": 7, "nan": math.nan, "null": None}[word]
    return base and round(base + number / 100 + in_file / 1000, 3)


@dataclass
class Truth:
    codes: set[str]
    """`succeeded` or the reason's code. Of several true reasons, any may be given."""
    loss: object = ANY
    warns: object = ANY
    """Whether a warning says that it used earlier evidence."""


@dataclass
class Past:
    """An attempt that has ended."""

    writes: str
    losses: list
    """What it gave as its loss. The last one wins."""
    has_nan: bool
    has_finished: bool
    """It exited 0 or was evicted, and in this very run."""
    is_in_doubt: bool = False
    """The record of it was damaged, so the supervisor may refuse its files."""

    @property
    def is_usable(self):
        return self.has_finished and not self.has_nan


class Model:
    def __init__(self):
        self.attempts = []
        self.since_weights = []
        """The attempt that wrote the weights, and those after it."""

    def copy(self):
        """`resume --set` goes on from a copy of the output."""
        for past in self.attempts:
            past.has_finished = False

    def launch(self, launch):
        for attempt in launch.attempts:
            self._play(attempt)
            truth = self._verdict(launch, attempt)
            for past in self.attempts if attempt.damages.startswith("evidence") else ():
                past.is_in_doubt = True
        return truth

    def _play(self, attempt):
        number, words = len(self.attempts) + 1, (attempt.logs, attempt.reports)
        losses = [loss_of(word, number, in_file) for in_file, word in enumerate(words) if word]
        past = Past(attempt.writes, losses, "nan" in words, attempt.ends in ("exit", "evict"))
        past.is_in_doubt = attempt.damages.startswith(("order", "report"))
        self.attempts.append(past)
        if attempt.writes in ("whole", "partial", "empty", "open"):
            self.since_weights = [past]
        elif self.since_weights:
            self.since_weights.append(past)

    def _verdict(self, launch, attempt):
        now = self.attempts[-1]
        if launch.is_watched(attempt) and attempt.ends != "stop":
            return Truth({"nan_loss"})
        if attempt.ends != "exit":
            return Truth({CODES[attempt.ends]} | ({"replica_lost"} if now.is_in_doubt else set()))

        writer, earlier = (self.since_weights or [None])[0], self.since_weights[:-1]
        own_miss = missed_rule(launch, now.losses) if now.losses else set()
        # Refusing is never wrong once a record is lost, or the same weights have given a NaN.
        refusals = {"missing_output" for past in earlier if past.is_in_doubt}
        refusals |= {"nan_loss" for past in earlier if past.has_nan}
        if launch.stop_on_nan and now.has_nan:
            return Truth({"nan_loss"})
        if not writer or writer.writes != "whole":
            return Truth({"missing_output"} | own_miss | refusals)
        if earlier and not writer.is_usable:
            return Truth(
                {"nan_loss" if writer.has_finished else "missing_output"} | own_miss | refusals
            )

        losses = [loss for past in earlier if past.is_usable for loss in past.losses] + now.losses
        codes = missed_rule(launch, losses) or {
            "upload_failed" if launch.upload_fails else "succeeded"
        }
        warns = ANY if own_miss else bool(earlier)
        return Truth(codes | refusals, losses[-1] if losses else None, warns)


def missed_rule(launch, losses):
    if not launch.expects:
        return set()
    if losses and losses[-1] is None:
        return {"bad_metrics"}
    return set() if losses and losses[-1] <= 0.5 else {"expect_failed"}
