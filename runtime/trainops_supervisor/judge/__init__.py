"""The judge decides whether an attempt that exited 0 made a model. It starts in `verdict.py`."""
