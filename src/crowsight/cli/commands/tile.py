from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, Json, Overwrite, Split
from crowsight.cli.output import print_json
from crowsight.core.errors import CrowsightError
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.registry import WRITABLE
from crowsight.tiling.settings import ExportSettings, TilingSettings


@with_flags("layers", LayerSettings)
@with_flags("images", ExportSettings)
@with_flags("tiling", TilingSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    tiling: dict[str, Any],
    images: dict[str, Any],
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder to write.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count; decode and write nothing.")] = False,
    format: Annotated[
        str | None, Option(metavar="|".join(WRITABLE), help="By default coco, and dota with --presplit.")
    ] = None,
    presplit: Annotated[
        bool, Option("--presplit", help="Cut as DOTA's own script does: all tiles, of 1024 px by default.")
    ] = False,
    gap: Annotated[int | None, Option(metavar="N", help="The overlap of --presplit in pixels; 200 if unset.")] = None,
    split: Split = None,
    as_json: Json = False,
    source_format: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Write CroW's training set for another trainer.

    It holds the tiles with objects, and every whole frame. `crowsight train` needs no such copy.

    Example: crowsight tile my-data --split train --out tiles --format yolo
    """
    from crowsight.api.datasets import open_dataset, tile
    from crowsight.reports.stats_text import percent

    if not (out or dry_run):
        raise CrowsightError("Name a folder for the tiles with --out DIR, or only count them with --dry-run.")
    out = None if dry_run else out
    dataset = open_dataset(data, source_format, split, out, **layers)
    counts = tile(dataset, out, format=format, presplit=presplit, gap=gap, overwrite=overwrite, **tiling, **images)
    if as_json:
        print_json(asdict(counts))
        return
    before, after = percent(counts.foreground_ratio_before), percent(counts.foreground_ratio_after)
    print(f"{counts.kept:,} of {counts.tiles:,} tiles kept, and {counts.frames:,} whole frames.")
    print(f"Foreground: {before} of the pixels before, {after} after.")
    if out:
        print(f"Wrote {out}.")
