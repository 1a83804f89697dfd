"""A member's end of the control channel: it sends reports, fetches orders, and reconnects."""

import contextlib
import threading
import time
import uuid
from typing import List, Optional

from trainops_supervisor import relay
from trainops_supervisor.folder import Json

LOG_BYTES = 1 << 20
BEATS_A_SECOND = 1000
"""What all the spokes together may ask of the hub, unless that is less than one each."""
LEAVING_SECONDS = 20.0


class Spoke:
    """It has a thread of its own, so storage that hangs does not silence the replica."""

    def __init__(self, name: str, replicas: int, log: Optional[str]) -> None:
        """`log` is a file to send, for a replica that does not share the lead's folder."""
        self.name = name
        self.addresses: List[relay.Address] = []
        self.seconds = 0.0
        """The time between beats, unless there is news."""
        self.order: Optional[Json] = None
        self.verdict: Optional[Json] = None
        self.first_order: Optional[Json] = None
        """The order that stood before the lead knew of this process."""
        self.is_connected = self.is_replaced = False
        self.heard: Optional[float] = None
        self.hub_id = self.problem = ""
        self._key = b""
        self._least = min(replicas / BEATS_A_SECOND, 1)
        self._log, self._log_bytes = log, 0
        self._process = uuid.uuid4().hex
        self._news: Json = {}
        self._wake = threading.Event()
        self._is_leaving = False
        self._thread: Optional[threading.Thread] = None

    def use(self, key: Optional[bytes]) -> None:
        """Connect with this token from now on. The first one starts the thread."""
        self._key = key or self._key
        if self._key and self._thread is None:
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def tell(self, **news: Json) -> None:
        self._news.update(news)
        self._wake.set()

    def leave(self) -> None:
        """Send what is left, if the lead can be reached."""
        self._is_leaving = True
        self._wake.set()
        if self._thread and self.is_connected:
            self._thread.join(LEAVING_SECONDS)

    def _run(self) -> None:
        pause = 0.02
        while not (self._is_leaving or self.is_replaced):
            for address in self.addresses:
                try:
                    connection = relay.Connection(address, self._key, self.name, self._process)
                    with contextlib.closing(connection):
                        pause = 0.02
                        self._talk(connection)
                    return
                except OSError as error:
                    self.problem = "{}:{}: {}".format(*address, error.strerror or error)
                finally:
                    self.is_connected = False
            time.sleep(pause)
            pause = min(pause * 1.2, max(self._least, 0.5))

    def _talk(self, connection: relay.Connection) -> None:
        self.first_order = self.first_order or connection.welcome["order"]
        self.hub_id, self._log_bytes = connection.welcome["id"], connection.welcome["log_bytes"]
        sent: Json = {}
        while True:
            self._wake.clear()
            is_last, news, log = self._is_leaving, dict(self._news), self._new_lines()
            changes = {name: news[name] for name in news if news[name] != sent.get(name)}
            reply, sent = connection.ask(dict(changes, log=log.decode("latin-1"))), news
            self.is_replaced = bool(reply.get("is_replaced"))
            if self.is_replaced or (is_last and not log):
                return
            self.order, self.verdict = reply["order"], reply["verdict"]
            self._log_bytes = reply["log_bytes"]
            self.is_connected, self.heard = True, time.monotonic()
            if len(log) < LOG_BYTES and not is_last:
                self._wake.wait(max(self.seconds, self._least))

    def _new_lines(self) -> bytes:
        if self._log:
            with contextlib.suppress(OSError), open(self._log, "rb") as log:
                log.seek(self._log_bytes)
                return log.read(LOG_BYTES)
        return b""
