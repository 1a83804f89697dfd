"""One `deploy` or `resume`, and how far it has got."""

import json
import time
from contextlib import suppress
from uuid import uuid4

from tests.drill.faults import MOMENTS

SIGNS = {name: f"> {name}" for name in MOMENTS} | {
    "training": "chief-0 | trained step",
    "closing": "chief-0 | saved the model",
}
PATIENCE_SECONDS = 600


def is_explained(said):
    own = (line for line in said.splitlines() if " | " not in line)
    return not any("Traceback" in line or "This is a bug" in line for line in own)


class Command:
    def __init__(self, site, words):
        self.site, self.lab = site, (lab := site.lab)
        self.words, self.disk = words, lab.home
        self.log = lab.folder / f"{time.strftime('%H%M%S')}-{words[0]}-{uuid4().hex[:4]}.log"
        self._out = self.log.with_suffix(".json")
        with self.log.open("w") as log, self._out.open("w") as out:
            self.process = lab.start(*words, "--env", site.env, "--json", stdout=out, stderr=log)

    @property
    def is_going(self):
        return self.process.poll() is None

    @property
    def passed(self):
        """How many of the moments have come."""
        said = self.log.read_text()
        return max((n for n, name in enumerate(MOMENTS, 1) if SIGNS[name] in said), default=0)

    def reach(self, moment, delay):
        """False if it ends first, or is past that moment."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.is_going and self.passed <= MOMENTS.index(moment):
            assert time.monotonic() < deadline, f"it hangs: see {self.log}"
            time.sleep(0.02)
        if self.passed > MOMENTS.index(moment) + 1:
            return False
        time.sleep(delay)
        return self.is_going

    def finish(self):
        """Its exit status and its JSON, if it lived to print any."""
        status = self.process.wait(PATIENCE_SECONDS)
        with suppress(ValueError):
            return status, json.loads(self._out.read_text())
        return status, {}
