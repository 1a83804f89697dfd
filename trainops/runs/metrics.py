"""A run's metrics for people to read. The record and its JSON keep every name."""

from collections.abc import Mapping

from trainops.runs.record import Record
from trainops_supervisor.metrics import STEP_NAMES


def last_step(record: Record) -> int | None:
    """Return the furthest step that the run has reported, under any name."""
    steps = [value for name, value in record.metrics.items() if name.lower() in STEP_NAMES]
    known = [int(step) for step in (*steps, record.global_step) if step is not None]
    return max(known, default=None)


def describe_metrics(record: Record, with_step: bool = True) -> list[str]:
    step = last_step(record) if with_step else None
    return ([] if step is None else [f"step {step}"]) + describe_values(record.metrics)


def describe_values(metrics: Mapping[str, float | None]) -> list[str]:
    """Describe each metric but the step once, as in `auc 0.9248`.

    TensorFlow repeats `loss` under names such as `loss/loss/total_loss`. Such a name is left out
    unless its value is a new one.
    """
    described = []
    values = {name: _number(value) for name, value in metrics.items()}
    seen = set(values.items())
    for name, value in values.items():
        parent = name.partition("/")[0]
        if parent != name and parent in values:
            if (parent, value) in seen:
                continue
            seen.add((parent, value))
        if name.lower() not in STEP_NAMES:
            described.append(f"{name} {value}")
    return described


def _number(value: float | None) -> str:
    if value is None:
        return "NaN"
    return f"{value:.4g}" if value % 1 else f"{value:.0f}"
