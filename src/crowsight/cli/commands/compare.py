from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, Json, MaxDetections, Overwrite, Protocol, Report, ScoredSplit, Seed
from crowsight.cli.output import print_result
from crowsight.formats.gis.settings import LayerSettings
from crowsight.inference.settings import InferenceSettings


@with_flags("layers", LayerSettings)
@with_flags("inference", InferenceSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    detectors: Annotated[list[Path], Argument(metavar="RESULTS_OR_MODEL...", help="Two or more, in any mix.")],
    inference: dict[str, Any],
    split: ScoredSplit = None,
    protocol: Protocol = None,
    max_detections: MaxDetections = None,
    resamples: Annotated[int, Option(metavar="N", help="How often the bootstrap draws the images anew.")] = 1000,
    seed: Seed = 0,
    report: Report = None,
    as_json: Json = False,
    source_format: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare models or results, and see whether the differences are real.

    Example: crowsight compare oil runs/crow runs/frames other.json --report compared.html
    """
    from crowsight.api.datasets import open_dataset
    from crowsight.api.evaluate import compare
    from crowsight.reports.evaluation_text import comparison_text

    comparison = compare(
        open_dataset(data, source_format, **layers),
        detectors,
        split=split,
        protocol=protocol,
        max_detections=max_detections,
        resamples=resamples,
        seed=seed,
        report=report,
        overwrite=overwrite,
        **inference,
    )
    print_result(comparison, comparison_text, as_json, report)
