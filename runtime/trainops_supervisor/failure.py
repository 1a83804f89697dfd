"""Why a run, or one attempt at it, did not succeed."""

from typing import Optional, Sequence

from trainops_supervisor.folder import Json


class Failure(Exception):
    """`remedy` is for a cause that needs other advice than the usual one for its `code`."""

    def __init__(
        self,
        code: str,
        reason: str,
        source: Optional[str] = None,
        last_lines: Sequence[str] = (),
        remedy: Optional[str] = None,
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.source = source
        self.last_lines = list(last_lines)
        self.remedy = remedy

    def as_json(self) -> Json:
        return {
            "code": self.code,
            "reason": self.reason,
            "source": self.source,
            "last_lines": self.last_lines,
            "remedy": self.remedy,
        }
