"""Train a detector."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crowsight.api.datasets import Data, open_dataset
from crowsight.core.progress import log
from crowsight.core.settings import make_settings, plain_values
from crowsight.inference.device import require_torch
from crowsight.inference.load import load_model
from crowsight.inference.model import Model
from crowsight.training.board import log_to_tensorboard, require_tensorboard
from crowsight.training.run_folder import RunFolder
from crowsight.training.settings import TrainSettings

if TYPE_CHECKING:
    from crowsight.models.registry import Builder
    from crowsight.training.loop import Callback, Trainer


def train(data: Data, out: str | Path, **options: Any) -> Model:
    """Train, and return the best model. Takes the keywords of `write_run`."""
    write_run(data, out, **options)
    return load_model(out, device=options.get("device") or "auto")


def write_run(
    data: Data,
    out: str | Path,
    *,
    model: "str | Builder | None" = None,
    resume: bool = False,
    overwrite: bool = False,
    callback: "Callback | None" = None,
    started: float | None = None,
    **settings: Any,
) -> None:
    """Train into the run folder `out`. Further keywords are the fields of `TrainSettings`.

    `model` is a name, or your own function from a `Blueprint` to a `Detector`. `callback` gets each row of
    metrics.csv as a dict. `started` is the `time.monotonic()` from which `minutes` count; by default, now.
    """
    started = started or time.monotonic()
    require_torch("Training")
    if callable(model):
        from crowsight.models.registry import adopt

        model = adopt(model)
    flags = {name: value for name, value in plain_values({"model": model} | settings).items() if value is not None}
    make_settings(TrainSettings, flags | {"letterbox": False})  # A recipe may yet bring the letterbox's size.
    dataset, folder = open_dataset(data), RunFolder(Path(out))
    folder.check_usable(resume, overwrite, [dataset.source, Path(flags["init"]) if "init" in flags else None])
    if flags.get("tensorboard"):
        require_tensorboard()
    from crowsight.training.job import open_job

    with _only_the_leader_talks(), open_job(dataset, folder, flags, resume, started) as trainer:
        if (record := folder.read_record()) and record.finished:
            log.info("%s has finished; there is nothing to resume.", folder.path)
            return
        if trainer.team.leads:
            trainer.callbacks = [*_watchers(trainer), *([callback] if callback else [])]
        trainer.run()


def _watchers(trainer: "Trainer") -> Iterator["Callback"]:
    from crowsight.reports.training import write_curves, write_sample_sheet

    folder, loader = trainer.folder, trainer.loader
    # The first batches, whose frames the loop is about to need anyway.
    batches = (loader.views(order) for order in loader.epoch(0))
    views = ((pixels, batch.boxes[batch.owners == i]) for batch in batches for i, pixels in enumerate(batch.pixels))
    write_sample_sheet(folder.samples, views)
    yield lambda row: write_curves(folder.curves, trainer.state.history) if "AP" in row else None
    if trainer.settings.tensorboard:
        yield lambda row: log_to_tensorboard(folder.tensorboard, row)


@contextmanager
def _only_the_leader_talks() -> Iterator[None]:
    level = log.level
    if int(os.environ.get("RANK", 0)):
        log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
