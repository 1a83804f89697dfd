"""Images a second, for the whole job."""

import time
from collections.abc import Callable


class Speed:
    """Measures speed from the end of the first step, since that one also builds the graph."""

    def __init__(self, images_per_step: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._images_per_step = images_per_step
        self._clock = clock
        self._began: float | None = None
        self.images = 0
        self.seconds = 0.0
        self._lap = (0, 0.0)

    def step_ended(self) -> None:
        if self._began is None:
            self._began = self._clock()
        else:
            self.images += self._images_per_step
            self.seconds = self._clock() - self._began

    def lap(self) -> float:
        """The rate since the last lap."""
        (images, seconds), self._lap = self._lap, (self.images, self.seconds)
        return (self.images - images) / (self.seconds - seconds)

    def totals(self) -> dict[str, float]:
        if not self.images:
            return {}
        timed = {"timed_images": self.images, "timed_seconds": self.seconds}
        return {"fps": self.images / self.seconds, **timed}
