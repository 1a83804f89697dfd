"""Play generated histories against the supervisor, and compare its verdicts with the truth."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.histories.generator import History, generate
from tests.histories.player import RUNTIME, Player

parser = argparse.ArgumentParser(prog="python -m tests.histories", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--count", type=int, default=1000)
parser.add_argument("--replay", type=History.of_text, metavar="JSON", help="play this one alone")
parser.add_argument("--shrink", action="store_true", help="simplify one mismatch of each kind")
parser.add_argument("--runtime", type=Path, default=RUNTIME, help="another version's runtime/")
options = parser.parse_args()

histories = [generate(options.seed, number) for number in range(options.count)]
began, results = time.monotonic(), []
with tempfile.TemporaryDirectory(prefix="trainops-histories-") as scratch:
    player = Player(Path(scratch), options.runtime)
    for result in player.play_all([options.replay] if options.replay else histories):
        results.append(result)
        if result.mismatches:
            print(result, flush=True)
    seconds = time.monotonic() - began
    wrong = [result for result in results if result.mismatches]
    kinds = Counter(kind for result in wrong for kind in result.kinds)
    for kind in kinds if options.shrink else ():
        first = next(result for result in wrong if kind in result.kinds)
        print(f"\nSimplified:\n{player.shrink(first, kind)}", flush=True)

codes = Counter(code for result in results for code in result.codes)
for code, count in codes.most_common():
    print(f"{count:5}  {code}")
played = f"{len(results)} histories, {codes.total()} launches, {seconds:.0f} s"
print(f"{played}: {len(wrong)} histories with a mismatch.")
for kind, count in kinds.most_common():
    print(f"{count:5}  {kind}")
sys.exit(1 if wrong else 0)
