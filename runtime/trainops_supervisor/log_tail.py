"""Finds where a log's last lines begin."""

import os
import re

CHUNK = 256 * 1024
LINE_END = re.compile(rb"\r\n?|\n")


def start_of_last(path: str, count: int) -> int:
    """Return the offset of the last `count` lines, reading from the end."""
    with open(path, "rb") as file:
        end = position = file.seek(0, os.SEEK_END)
        following = b""
        while count and end:
            start = file.seek(max(end - CHUNK, 0))
            data = file.read(end - start)
            # A CR LF that is cut in two ends one line.
            for found in reversed(list(LINE_END.finditer(data + following))):
                if found.start() < len(data) and start + found.end() < position:
                    position, count = start + found.end(), count - 1
                    if not count:
                        return position
            end, following = start, data[:1]
    return 0 if count else position
