import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, Overwrite
from crowsight.formats.gis.settings import LayerSettings
from crowsight.training.settings import TrainSettings

_START_AND_EXIT_SECONDS = 2


@with_flags("layers", LayerSettings)
@with_flags(
    "flags",
    TrainSettings,
    chosen=(
        "tile_size",
        "frame_scale",
        "large_tiles",
        "balance_classes",
        "average",
        "scale",
        "batch_size",
        "optimizer",
        "learning_rate",
        "weight_decay",
    ),
)
def command(
    data: Data,
    layers: dict[str, Any],
    out: Annotated[Path, Option(metavar="RUN", help="The folder for the model and its records.")],
    flags: dict[str, Any],
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out where it stopped.")] = False,
    overwrite: Overwrite = False,
    source_format: From = None,
) -> None:
    """Train a detector with CroW.

    What you leave open is chosen from the labels, the model and the machine.

    Example: crowsight train survey --out runs/survey --minutes 10
    """
    started = time.monotonic() - _START_AND_EXIT_SECONDS
    from crowsight.api.datasets import open_dataset
    from crowsight.api.train import write_run

    write_run(
        open_dataset(data, source_format, **layers), out, resume=resume, overwrite=overwrite, started=started, **flags
    )
