"""The `trainops` program: Invoke's, which also completes the names of environments and jobs."""

from invoke.exceptions import Exit
from invoke.program import Program

from trainops import paths

NAMED_IN = {"--env": "inventory", "--job": "jobs"}


class Trainops(Program):
    def parse_cleanup(self) -> None:
        if self.args.complete.value:
            # Invoke's shell scripts drop an empty last word, so a whole name counts as finished.
            before, last = ["", "", *self.core.remainder.split()][-2:]
            if folder := NAMED_IN.get(last) or NAMED_IN.get(before):
                names = paths.names_in(folder)
                if last in NAMED_IN or not last.startswith("-"):
                    print("\n".join(() if last in names else names))
                    raise Exit
        super().parse_cleanup()
