"""Reading a run's logs while they grow, in bounded memory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from trainops_supervisor.log_tail import CHUNK, start_of_last


class Lines(NamedTuple):
    source: str
    """A replica such as worker-0, a step, a service, or the supervisor."""
    lines: list[str]


def belongs_to(source: str, role: str | None) -> bool:
    """`worker` selects all workers, and `worker-1` one of them."""
    return role is None or role.lower() in (source, re.sub(r"-\d+$", "", source))


class LogReader:
    def __init__(self, folder: Path, role: str | None = None) -> None:
        self.folder = folder
        self.role = role
        self._offsets: dict[Path, int] = {}

    def files(self) -> list[Path]:
        return sorted(
            path for path in self.folder.glob("*.log") if belongs_to(path.stem, self.role)
        )

    def skip_to_end(self, but: int = 0) -> None:
        """Skip what is in the logs now, but for this many last lines of each."""
        self._offsets = {path: start_of_last(str(path), but) for path in self.files()}

    def read(self, is_complete: bool) -> Iterator[Lines]:
        """Yield new lines. An unfinished line is left for later, unless the logs are complete."""
        for source, text in self.texts(is_complete):
            yield Lines(source, text.split("\n"))

    def texts(self, is_complete: bool) -> Iterator[tuple[str, str]]:
        """As `read`, with each batch of lines in one piece and a newline between them."""
        for path in self.files():
            end = path.stat().st_size
            with path.open("rb") as file:
                while (offset := self._offsets.get(path, 0)) < end:
                    file.seek(offset)
                    data = file.read(CHUNK)
                    whole = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                    if not whole and (is_complete or len(data) == CHUNK):
                        whole = len(data)
                    if not whole:
                        break
                    self._offsets[path] = offset + whole
                    text = data[:whole].decode(errors="replace")
                    if "\r" in text:
                        text = text.replace("\r\n", "\n").replace("\r", "\n")
                    yield path.stem, text.removesuffix("\n")


def last_lines(path: Path, count: int) -> list[str]:
    if not path.exists():
        return []
    with path.open("rb") as file:
        file.seek(max(start_of_last(str(path), count), path.stat().st_size - CHUNK))
        return file.read(CHUNK).decode(errors="replace").splitlines()
