"""The `finish` step: make sure that the metrics and the export are the last checkpoint's."""

import shutil
import sys
from pathlib import Path
from typing import Optional

from trainops_easyrec.folder import ModelFolder, write_json


def finish(folder: ModelFolder) -> None:
    checkpoint = folder.latest_checkpoint()
    if checkpoint is None:
        sys.exit("Training left no checkpoint in {}. See the chief's log.".format(folder.path))
    if checkpoint.endswith("ckpt-0"):
        sys.exit("Training ended before its first step. Check that the train input has rows.")

    if folder.receipt("evaluation") is None or exported(folder) is None:
        catch_up(folder, checkpoint)
    model = publish(folder.path / folder.receipt("export"), folder.path / "export")
    is_own, name = folder.is_own("export"), str(model.relative_to(folder.path))
    folder.write_receipt("export", folder.stamp(checkpoint), name, is_own)
    if is_own:  # Its receipt shows it to be whole, even if the attempt that made it then failed.
        (model / "saved_model.pb").touch()
    metrics = folder.receipt("evaluation")
    write_json(folder.path / "metrics.json", dict(metrics, step=metrics["global_step"]))
    print("{} is exported to {}".format(Path(checkpoint).name, model))


def exported(folder: ModelFolder) -> Optional[Path]:
    name = folder.receipt("export")
    return folder.path / name if name and (folder.path / name / "saved_model.pb").exists() else None


def catch_up(folder: ModelFolder, checkpoint: str) -> None:
    """Evaluate and export if EasyRec has not: it does so only as it reaches num_steps."""
    from easy_rec.python import main
    from easy_rec.python.utils import config_util

    from trainops_easyrec import patches

    patches.read_tables_by_column()
    patches.write_receipts(folder)
    # The chief saved this one, with the arguments applied.
    config = config_util.get_configs_from_pipeline_file(str(folder.path / "pipeline.config"))
    config.train_config.ClearField("train_distribute")
    if folder.receipt("evaluation") is None:
        main.evaluate(config, checkpoint)
    if exported(folder) is None:
        main.export(str(folder.path / "export" / "final"), config, checkpoint)


def publish(model: Path, exports: Path) -> Path:
    """Make `model` the only one in final/. Those of earlier checkpoints move to superseded/."""
    final, superseded = exports / "final", exports / "superseded"
    final.mkdir(exist_ok=True)
    for other in sorted(set(final.iterdir()) - {model}):
        superseded.mkdir(exist_ok=True)
        shutil.rmtree(superseded / other.name, ignore_errors=True)
        other.rename(superseded / other.name)
    # The `best` and `latest` exporters have folders of their own.
    if model.parent != final:
        shutil.copytree(model, final / model.name)
    return final / model.name
