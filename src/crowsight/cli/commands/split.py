from typing import Annotated, Any

from typer import Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, OutFolder, Overwrite, Seed, Split
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.registry import WRITABLE


@with_flags("layers", LayerSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    out: OutFolder,
    val: Annotated[float, Option(metavar="F", help="The share of images for val.")] = 0.2,
    test: Annotated[float, Option(metavar="F", help="The share of images for test.")] = 0.0,
    seed: Seed = 0,
    format: Annotated[
        str | None, Option(metavar="|".join(WRITABLE), help="By default the dataset's own, or else coco.")
    ] = None,
    split: Split = None,
    source_format: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Deal a dataset's images into train, val and test.

    Classes are balanced. Video neighbours, tiles of one scene and augmented copies stay together.

    Example: crowsight split my-data --out my-splits --val 0.15 --test 0.15
    """
    from crowsight.api import datasets
    from crowsight.reports.stats_text import dataset_table

    dataset = datasets.open_dataset(data, source_format, split, out, **layers)
    dealt = datasets.split(dataset, out, val=val, test=test, seed=seed, format=format, overwrite=overwrite)
    print(dataset_table(dealt), f"\nWrote {out}.", sep="\n")
