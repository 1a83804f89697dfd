"""Generated histories against the real supervisor. `make drill` plays many more."""

from tests.histories.generator import Attempt, History, Launch, generate
from tests.histories.player import Player

SEED, COUNT = 1, 30


def history(*launches, **rules):
    return History(tuple(Launch(tuple(attempts), **rules) for attempts in launches))


LOST = "evidence emptied"
RARE = [
    # A later attempt overwrites the metrics.json of the attempt that made the model.
    history([Attempt("whole", reports="nan", ends="evict"), Attempt(reports="good")]),
    history(
        [Attempt("whole", logs="good", reports="bad")],
        [Attempt(reports="bad", ends="crash"), Attempt()],
        expects=True,
    ),
    # With no record, how the last launch ended does not say who wrote the model.
    history(
        [Attempt("whole", logs="nan")],
        [Attempt(logs="bad", damages=LOST)],
        [Attempt(logs="good")],
        expects=True,
    ),
    history([Attempt("open", ends="evict", damages=LOST)], [Attempt()]),
    history([Attempt("whole")], [Attempt(ends="evict", damages=LOST)], [Attempt()]),
    # An attempt's own NaN is no earlier evidence.
    history([Attempt("whole", logs="nan", reports="null")], stop_on_nan=False),
]


def test_each_verdict_is_the_true_one(tmp_path):
    histories = [generate(SEED, number) for number in range(COUNT)]
    results = list(Player(tmp_path).play_all(histories + RARE))
    wrong = [str(result) for result in results if result.mismatches]
    assert not wrong, "\n".join(wrong)
    codes = {code for result in results for code in result.codes}
    assert codes >= {"succeeded", "missing_output", "expect_failed", "nan_loss", "upload_failed"}


def test_a_printed_history_can_be_replayed():
    for number in range(COUNT):
        history = generate(SEED, number)
        assert History.of_text(history.as_text()) == history
