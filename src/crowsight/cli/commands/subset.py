from typing import Annotated, Any

from typer import Option

from crowsight.analysis.settings import SubsetSettings
from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, OutFolder, Overwrite, Split
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.registry import WRITABLE


@with_flags("layers", LayerSettings)
@with_flags("filters", SubsetSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    out: OutFolder,
    filters: dict[str, Any],
    format: Annotated[str, Option(metavar="|".join(WRITABLE), help="COCO keeps every ignore region.")] = "coco",
    split: Split = None,
    source_format: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Filter a dataset by class, size, balance or count.

    The filters apply in the order listed. A dropped object of a kept class becomes an ignore region.

    Example: crowsight subset coco --out small --classes person,car --smaller-than 0.06 --max-images 500
    """
    from crowsight.api.datasets import open_dataset, subset
    from crowsight.reports.stats_text import dataset_table

    chosen = subset(
        open_dataset(data, source_format, split, out, **layers), out, format=format, overwrite=overwrite, **filters
    )
    print(dataset_table(chosen), f"\nWrote {out}.", sep="\n")
