"""Mistakes that EasyRec would report after a build and a start, or never."""

from collections.abc import Iterator, Mapping

from trainops.config.job import Job
from trainops.errors import Finding, did_you_mean, listing
from trainops.frameworks.easyrec_pipeline import Pipeline, options

INPUTS = ("train", "eval")
TABLE_READER = "OdpsInputV3"

FIXED_ARGUMENTS = {
    "pipeline_config_path": "Name the config in `entry`.",
    "model_dir": "Remove it. The model goes to the run's output folder.",
    "train_input_path": "Name it as `inputs.train`.",
    "eval_input_path": "Name it as `inputs.eval`.",
    "continue_train": "Remove it. A run always goes on from its own checkpoints.",
    "odps_config": "Remove it. MaxCompute's endpoint and keys belong to the environment.",
    "is_on_ds": "Remove it. TF_CONFIG is made from `replicas`.",
}
SWITCHES = ("check_mode", "fit_on_eval", "ignore_finetune_ckpt_error")
OPTIONS = (
    *SWITCHES,
    *("edit_config_json", "fine_tune_checkpoint", "fit_on_eval_steps", "gpu"),
    *("hpo_metric_save_path", "hpo_param_path", "selected_cols"),
)
SECTIONS = tuple(
    f"{part}_config" for part in ("data", "train", "feature", "model", "export", "eval")
)
ALL_REDUCE = ("CollectiveAllReduceStrategy", "MultiWorkerMirroredStrategy")

# For each column type, the input types that keep its values, the natural one first.
WHOLE = ("INT64", "INT32", "DOUBLE", "FLOAT", "STRING")
FRACTIONAL = ("DOUBLE", "FLOAT", "STRING")
FITS = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), WHOLE),
    **dict.fromkeys(("float", "double", "decimal"), FRACTIONAL),
    **dict.fromkeys(("string", "varchar", "char", "binary"), ("STRING",)),
    **dict.fromkeys(("date", "datetime", "timestamp", "timestamp_ntz"), ("STRING",)),
    "boolean": ("BOOL", *WHOLE),
}


def arguments(job: Job, pipeline: Pipeline) -> Iterator[Finding]:
    given = options(job)
    for name, node in (pipeline.edits | given).items():
        if name in FIXED_ARGUMENTS:
            yield Finding(node.where, f"{name} is set by trainops", FIXED_ARGUMENTS[name])
    for name, node in given.items():
        section, dot, rest = name.partition(".")
        if name in SWITCHES and node.text:
            yield Finding(node.where, f"{name} takes no value", f"Write `{name}:` and no more.")
        elif name not in (*FIXED_ARGUMENTS, *OPTIONS) and not (rest and section in SECTIONS):
            choices = [f"{each}.{rest}" for each in SECTIONS] if dot else OPTIONS
            yield Finding(
                node.where,
                f"EasyRec has no argument {name}",
                f"{did_you_mean(name, choices)}A setting is named by its path in the config, "
                "such as train_config.num_steps.",
            )


def roles(job: Job, pipeline: Pipeline) -> Iterator[Finding]:
    strategy = pipeline.setting("train_config.train_distribute", "NoStrategy").text
    if _trainers(job) > 1 and "ps" not in job.replicas and strategy not in ALL_REDUCE:
        yield Finding(
            job.where("replicas"),
            f"{_trainers(job)} replicas train, with no parameter server to share a model",
            "Add `ps: 1`.",
        )
    if "evaluator" in job.replicas and strategy != "NoStrategy":
        yield Finding(
            job.where("replicas", "evaluator"),
            f"under {strategy}, EasyRec never tells the evaluator that training is over",
            "Remove the evaluator. The last checkpoint is evaluated all the same.",
        )


def ending(job: Job, pipeline: Pipeline) -> Iterator[Finding]:
    has_epochs = pipeline.is_positive("data_config.num_epochs")
    if not has_epochs and not pipeline.is_positive("train_config.num_steps"):
        yield Finding(
            pipeline.setting("train_config.num_steps").where,
            "training would never end",
            "Set train_config.num_steps or data_config.num_epochs above 0.",
        )
    given = options(job)
    if not (fit := given.get("fit_on_eval")):
        return
    if not has_epochs and "fit_on_eval_steps" not in given:
        yield Finding(
            fit.where,
            "fit_on_eval would never end",
            "Set fit_on_eval_steps or data_config.num_epochs.",
        )
    if _trainers(job) > 1:
        yield Finding(
            fit.where,
            "fit_on_eval is not supported with workers",
            "Train with one chief, or add the eval input to the train input.",
        )
    yield Finding(
        fit.where,
        "with fit_on_eval, the final metrics are measured on rows the model has trained on",
        "Do not compare them with those of other runs.",
        "warning",
    )


def inputs(job: Job, pipeline: Pipeline) -> Iterator[Finding]:
    for name in INPUTS:
        if name not in job.inputs:
            yield from _input_left_to_the_config(job, pipeline, name)
    tables = [name for name in INPUTS if name in job.inputs and job.inputs[name].tables]
    if len(tables) == 1 and all(name in job.inputs for name in INPUTS):
        yield Finding(
            job.where("inputs", tables[0]),
            f"only the {tables[0]} input is a table, and EasyRec reads both the same way",
            "Make both of them tables, or both files.",
        )
    if not tables:
        return
    reader = pipeline.setting("data_config.input_type", TABLE_READER)
    if "RTP" in reader.text:
        yield Finding(
            reader.where,
            f"{reader.text} packs all features into one column, which {TABLE_READER} cannot read",
            f"Use tables with a column for each input field, and {TABLE_READER}.",
        )
    elif reader.text != TABLE_READER and pipeline.is_edited("data_config.input_type"):
        yield Finding(
            reader.where,
            f"data_config.input_type is set by trainops, to {TABLE_READER} for tables",
            "Remove it from args.",
        )


def _input_left_to_the_config(job: Job, pipeline: Pipeline, name: str) -> Iterator[Finding]:
    path = pipeline.setting(f"{name}_input_path")
    has_stream = any(node.name.endswith(f"_{name}_input") for node in pipeline.file.children)
    if path.text.startswith("odps://"):
        yield Finding(
            path.where,
            f"the {name} table is named only in the config, where it is not checked or recorded",
            f"Add `{name}: {path.text}` to inputs in {job.where('inputs')}.",
        )
    elif reads_tables(job) or not (path.text or has_stream):
        spare = [other for other in job.inputs if other not in INPUTS]
        rename = f" Should {listing(spare, 'or')} be named {name}?" if spare else ""
        yield Finding(
            job.where("inputs"),
            f"EasyRec needs an input named {name}",
            f"Add `{name}: odps://PROJECT/tables/TABLE`, or a path, to inputs.{rename}",
        )


def fields(job: Job, pipeline: Pipeline) -> Iterator[Finding]:
    declared = pipeline.input_fields()
    if declared is None:
        return
    if not declared:
        yield Finding(
            pipeline.setting("data_config").where,
            "data_config has no input_fields",
            'Add one for each column to read: input_fields { input_name: "age" input_type: INT64 }',
        )
        return
    names = [field.name for field in declared]
    uses = ("data_config.label_fields", "feature_config.features", "feature_configs")
    for path in (path for path in uses if not pipeline.is_edited(path)):
        for node in pipeline.file.every(path + (".input_names" if "feature" in path else "")):
            if node.text not in names:
                yield Finding(
                    node.where,
                    f"{node.text} is not an input field",
                    f"{did_you_mean(node.text, names)}Declare it in data_config.input_fields.",
                )
    selected = pipeline.setting("data_config.selected_cols")
    for field in declared:
        if field.type == "BOOL" and not field.has_default:
            yield Finding(
                field.where,
                f"{field.name} is a BOOL with no default, on which EasyRec crashes",
                'Add default_val: "false".',
            )
        if reads_tables(job) and selected.text and field.name not in selected.text.split(","):
            yield Finding(
                selected.where,
                f"selected_cols leaves out the input field {field.name}",
                "List every input field, with commas and no spaces, or remove selected_cols.",
            )


def table(pipeline: Pipeline, name: str, columns: Mapping[str, str]) -> Iterator[Finding]:
    """Compare the input fields with a table's columns, which OdpsInputV3 reads by name."""
    declared = pipeline.input_fields() or []
    # MaxCompute ignores the case of column names.
    types = {column.lower(): kind for column, kind in columns.items()}
    for field in declared:
        kind = types.get(field.name.lower())
        if kind is None:
            yield Finding(
                field.where,
                f"the {name} table has no column {field.name}",
                f"{did_you_mean(field.name, columns)}Its columns are {listing(columns)}.",
            )
            continue
        fits = FITS.get(kind.partition("(")[0], ())
        if field.type not in fits:
            yield Finding(
                field.where,
                f"{field.name} is declared {field.type}, but is {kind} in the {name} table",
                f"Write `input_type: {fits[0]}`, or cast the column."
                if fits
                else "Cast the column to a string or a number.",
            )
    selected = pipeline.setting("data_config.selected_cols")
    known = {"", *types, *(field.name.lower() for field in declared)}
    for column in selected.text.split(","):
        if column.lower() not in known:
            yield Finding(
                selected.where,
                f"the {name} table has no column {column}",
                f"{did_you_mean(column, columns)}No input field reads it, so it can be removed.",
                "warning",
            )


def reads_tables(job: Job) -> bool:
    return any(job.inputs[name].tables for name in INPUTS if name in job.inputs)


def _trainers(job: Job) -> int:
    return job.replicas.get("chief", 0) + job.replicas.get("worker", 0)
