"""The released path of `Progress`, which a caller of `deploy` needs."""

from trainops.progress import Progress, Stage

__all__ = ["Progress", "Stage"]
