"""An agent for tests of what is asked of one."""


class InProcess:
    """Runs each request in this process, and keeps the replies."""

    def __init__(self):
        self.replies = []

    def call(self, function, *args):
        self.replies.append(function(*args))
        return self.replies[-1]
