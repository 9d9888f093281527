from pathlib import Path
from typing import Annotated, Any

from typer import Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, Overwrite, Split
from crowsight.core.errors import check_choice
from crowsight.core.files import check_free
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.registry import WRITABLE


@with_flags("layers", LayerSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write, with labels and images.")],
    format: Annotated[str, Option(metavar="|".join(WRITABLE), help="The format to write.")],
    split: Split = None,
    source_format: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a dataset in another format, and name what that format cannot hold.

    Example: crowsight convert VisDrone --out visdrone-yolo --format yolo
    """
    from crowsight.api.datasets import open_dataset
    from crowsight.formats.save import save_dataset

    check_choice("output format", format, WRITABLE)
    check_free(out, overwrite, [data])
    dataset = open_dataset(data, source_format, split, out, **layers)
    save_dataset(dataset, out, format, overwrite=overwrite)
    objects = int(dataset.boxes.is_object.sum())
    print(
        f"Converted {len(dataset):,} images with {objects:,} boxes and {len(dataset.boxes) - objects:,} ignored "
        f"from {dataset.format} to {format}. Wrote {out}."
    )
