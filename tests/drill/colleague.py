"""A second user, with a clone of their own, who only looks."""

import threading
from contextlib import contextmanager
from itertools import cycle

from tests.drill.command import PATIENCE_SECONDS, is_explained
from tests.lab.lab import Lab

LOOKS = (("runs", "--limit", "3"), ("status", "last"), ("top",), ("logs", "last", "--tail", "3"))
MUST_ANSWER_UNDER = ("a second user", "a node drained", "the quota full")


class Colleague:
    def __init__(self, folder, env):
        self.lab, self.env = Lab(folder), env
        self.lab.env["LOGNAME"] = "colleague"
        self.count, self._looks = 0, cycle(LOOKS)

    @contextmanager
    def looking(self, fault, witness):
        """Yield a function that ends the looking. The last look is waited for at the exit."""
        is_over = threading.Event()

        def look():
            while not is_over.is_set():
                self._look(next(self._looks), fault, witness)

        thread = threading.Thread(target=look)
        thread.start()
        try:
            yield is_over.set
        finally:
            is_over.set()
            thread.join()

    def _look(self, words, fault, witness):
        process = self.lab.start(*words, "--env", self.env)
        said = process.communicate(timeout=PATIENCE_SECONDS)[1]
        self.count += 1
        detail = f"{words[0]} under {fault}: {said[-300:]}"
        witness.require(is_explained(said), "unexplained error", detail)
        # A log can be read only through a pod.
        is_excused = fault.kind not in MUST_ANSWER_UNDER or words[0] == "logs"
        has_answered = process.returncode == 0 or "no such run" in said
        witness.require(has_answered or is_excused, "no answer", detail)
