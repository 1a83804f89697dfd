"""The task that scores a table."""

from collections.abc import Sequence

from trainops.cli.task import task
from trainops.errors import InputError


@task(
    changes=True,
    model="A run of an EasyRec job, or `current` for the current model of --job. It is required.",
    input="The odps:// tables or partitions to score, as a job's input is written. It is required.",
    output="The odps:// table or partition whose rows the scores replace. It is required.",
    keys="The input's columns to copy to the output, joined by commas. Default: all.",
    workers="How many replicas share the rows. Default: 1.",
    param="KEY=VALUE. Fills in ${KEY} in --input and --output. May be repeated.",
)
def predict(
    model: str | None = None,
    input: str | None = None,
    output: str | None = None,
    keys: str = "",
    workers: int = 1,
    env: str = "local",
    job: str | None = None,
    set: Sequence[str] = (),
    param: Sequence[str] = (),
    name: str | None = None,
    detach: bool = False,
    yes: bool = False,
    json: bool = False,
    quiet: bool = False,
    wait: bool = False,
) -> int:
    """Score a table into a table with an EasyRec model, as a run.

    Example: invoke predict --model current --input odps://a/tables/b --output odps://a/tables/c
    """
    from trainops.cli.terminal import reporting
    from trainops.operations.deploy import Options
    from trainops.operations.predict import predict

    if not (model and input and output):
        flag = "--output" if model and input else "--input" if model else "--model"
        raise InputError.at(flag, "is missing", "Give --model, --input and --output.")
    options = Options(name, None, yes, detach, wait=wait)
    columns = [key.strip() for key in keys.split(",") if key.strip()]
    return reporting(
        lambda shown: predict(
            env, model, input, output, shown, options, job, set, param, columns, workers
        ),
        env,
        json,
        quiet,
    )
