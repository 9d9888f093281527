from pathlib import Path
from typing import Annotated, Any

from typer import Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, Json, MaxDetections, Overwrite, Protocol, Report, ScoredSplit
from crowsight.cli.output import print_result
from crowsight.core.errors import CrowsightError
from crowsight.formats.gis.settings import LayerSettings
from crowsight.inference.settings import InferenceSettings


@with_flags("layers", LayerSettings)
@with_flags("inference", InferenceSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    inference: dict[str, Any],
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A run folder or model file to score.")
    ] = None,
    results: Annotated[Path | None, Option(metavar="PATH", help="Any detector's results, in any format.")] = None,
    split: ScoredSplit = None,
    protocol: Protocol = None,
    max_detections: MaxDetections = None,
    threshold: Annotated[
        float | None, Option(metavar="F", help="Count objects at this score, not the model's own or the best F1's.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Also score by this column of the labels. May be repeated.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    source_format: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a model or a file of results, and show what it gets wrong.

    Example: crowsight eval oil --model runs/oil --report oil.html
    """
    from crowsight.api.datasets import open_dataset
    from crowsight.api.evaluate import evaluate
    from crowsight.formats.results.registry import is_results, not_results
    from crowsight.reports.evaluation_text import evaluation_text

    if (source := model or results) is None or (model and results):
        raise CrowsightError("Give either --model MODEL or --results PATH.")
    if results and not is_results(results):
        raise not_results(results)
    if model and model.exists() and is_results(model):
        raise CrowsightError(
            f"{model} is not a model. Give a run folder or model file, or score results with --results."
        )
    evaluation = evaluate(
        open_dataset(data, source_format, **layers),
        source,
        split=split,
        protocol=protocol,
        max_detections=max_detections,
        threshold=threshold,
        by=by or (),
        report=report,
        overwrite=overwrite,
        **inference,
    )
    print_result(evaluation, evaluation_text, as_json, report)
