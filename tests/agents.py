"""An agent for tests of what is asked of one."""

from trainops.runners.agent import Agent


class InProcess:
    """Runs each request in this process, and keeps the replies."""

    def __init__(self):
        self.replies = []

    def call(self, function, *args):
        self.replies.append(function(*args))
        return self.replies[-1]


def count_bytes(monkeypatch):
    """Return a list that gains the size of every line that a real agent sends."""
    sizes, read_line = [], Agent._read_line

    def counted(self, seconds):
        line = read_line(self, seconds)
        sizes.append(len(line))
        return line

    monkeypatch.setattr(Agent, "_read_line", counted)
    return sizes
