from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Overwrite, Shard, Split
from crowsight.core.errors import CrowsightError
from crowsight.inference.jobs.settings import RasterSettings
from crowsight.inference.settings import InferenceSettings


@with_flags("rasters", RasterSettings)
@with_flags("inference", InferenceSettings)
def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A run folder, model file, export or Darknet weights.")],
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Photos, rasters, videos, folders, patterns or a dataset.")
    ],
    out: Annotated[Path, Option(metavar="PATH", help="The results: .json, .csv, .gpkg, .geojson, .shp or a folder.")],
    inference: dict[str, Any],
    rasters: dict[str, Any],
    format: Annotated[
        str | None,
        Option(metavar="F", help="For a folder: visdrone, dota, voc, yolo, or to correct by hand, cvat, label-studio."),
    ] = None,
    min_score: Annotated[
        float | None, Option(metavar="F", help="Keep scores from this one up.  [default: the model's best F1]")
    ] = None,
    recall: Annotated[
        float | None, Option(metavar="F", help="Use the threshold that found this share of the validation objects.")
    ] = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Draw the boxes on copies of images and videos.")] = None,
    summary: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write one row an image: status, counts, GPS position and time.")
    ] = None,
    shard: Shard = None,
    split: Split = None,
    overwrite: Overwrite = False,
) -> None:
    """Find objects in photos, rasters and videos.

    If a job is stopped, the same command resumes it. A file that cannot be read is reported and passed over, and the
    exit status is then 1.

    Example: crowsight predict runs/oil oil/val --out found.json --draw pictures
    """
    from crowsight.api.job import JobSettings, run_job
    from crowsight.api.job_outputs import Outputs

    settings = JobSettings(min_score, recall, split, shard, inference, RasterSettings(**rasters))
    tally = run_job(model, sources, Outputs(out, format, summary, draw, overwrite), settings)
    if tally.failed and not tally.images:
        raise CrowsightError(f"No file could be searched, so {out} was not written.")
    written = ", ".join(str(path) for path in (out, summary, draw) if path)
    print(f"Found {tally.objects:,} object(s) in {tally.with_objects:,} of {tally.images:,} image(s). Wrote {written}.")
    if tally.failed:
        raise CrowsightError(
            f"{tally.failed:,} file(s), named above, could not be searched. "
            "To try only those again, repeat the command with --overwrite."
        )
