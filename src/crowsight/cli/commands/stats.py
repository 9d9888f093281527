from typing import Any

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, Json, Overwrite, Report, Split
from crowsight.cli.output import print_result
from crowsight.formats.gis.settings import LayerSettings


@with_flags("layers", LayerSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    split: Split = None,
    report: Report = None,
    as_json: Json = False,
    source_format: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Count and measure a dataset's objects.

    Example: crowsight stats my-data --report stats.html
    """
    from crowsight.api.datasets import open_dataset, stats
    from crowsight.reports.stats_text import stats_text

    measured = stats(open_dataset(data, source_format, split, **layers), report=report, overwrite=overwrite)
    print_result(measured, stats_text, as_json, report)
