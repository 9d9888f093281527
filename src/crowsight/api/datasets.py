"""The verbs that measure, filter, split and tile a dataset. Each takes a `Dataset` or a path."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crowsight.analysis.check_labels import check_labels
from crowsight.analysis.findings import describe
from crowsight.analysis.settings import SubsetSettings
from crowsight.analysis.split import split_dataset
from crowsight.analysis.stats import Stats, measure
from crowsight.analysis.subset import make_subset
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.core.files import check_free, check_report
from crowsight.core.progress import log
from crowsight.core.settings import make_settings, take_settings
from crowsight.formats.load import load_dataset
from crowsight.formats.registry import WRITABLE
from crowsight.formats.save import input_folders, save_dataset
from crowsight.tiling.export import export_samples, sample_labels
from crowsight.tiling.foreground import dataset_ratio, plan_ratio
from crowsight.tiling.pieces import cut_samples
from crowsight.tiling.plan import crow
from crowsight.tiling.presplit import presplit_plan, presplit_samples
from crowsight.tiling.settings import ExportSettings

Data = Dataset | str | Path


@dataclass(frozen=True)
class TileCounts:
    tiles: int
    """The whole grid."""
    kept: int
    frames: int
    """Whole-frame samples."""
    foreground_ratio_before: float
    foreground_ratio_after: float


def open_dataset(
    data: Data, format: str | None = None, split: str | None = None, out: str | Path | None = None, **layers: Any
) -> Dataset:
    """The dataset or one split of it. Says what the reader assumed, and refuses an `out` that holds its files."""
    if not isinstance(data, Dataset):
        data = load_dataset(data, format, **layers)
        for note in data.notes:
            log.info(note)
    if out:
        check_free(Path(out), True, input_folders(data))
    return data.split(split) if split else data


def stats(data: Data, *, report: str | Path | None = None, overwrite: bool = False) -> Stats:
    """Counts, sizes and foreground ratios; with `report`, also as an HTML page."""
    dataset = open_dataset(data)
    check_report(report, overwrite, [dataset.source])
    measured = measure(dataset)
    if report:
        from crowsight.reports.stats_page import write_stats_page  # Matplotlib is slow to import.

        name = dataset.source.resolve().name if dataset.source else "the dataset"
        only = f", {dataset.splits[0]}" if len(dataset.splits) == 1 else ""
        write_stats_page(measured, Path(report), f"Statistics of {name}{only}")
    return measured


def subset(
    data: Data, out: str | Path | None = None, *, format: str = "coco", overwrite: bool = False, **settings: Any
) -> Dataset:
    """Filter by the fields of `SubsetSettings`, and with `out`, write the result."""
    other = settings.get("classes_of")
    chosen = make_subset(open_dataset(data, out=out), make_settings(SubsetSettings, settings))
    if out:
        check_free(Path(out), overwrite, [other and Path(other)])
        save_dataset(chosen, Path(out), format, overwrite=overwrite)
    return chosen


def split(
    data: Data,
    out: str | Path | None = None,
    *,
    val: float = 0.2,
    test: float = 0.0,
    seed: int = 0,
    format: str | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Deal the images anew into splits, and with `out`, write them: in their own format where that can be written."""
    dataset = split_dataset(open_dataset(data), val, test, seed)
    if out:
        format = format or (dataset.format if dataset.format in WRITABLE else "coco")
        save_dataset(dataset, Path(out), format, overwrite=overwrite)
    return dataset


def tile(
    data: Data,
    out: str | Path | None = None,
    *,
    format: str | None = None,
    presplit: bool = False,
    gap: int | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> TileCounts:
    """Write the CroW training set, or DOTA's pre-split; without `out`, only count it.

    Takes the fields of `TilingSettings` and `ExportSettings`.
    """
    format = format or ("dota" if presplit else "coco")
    check_choice("format", format, WRITABLE)
    if gap is not None and not presplit:
        raise CrowsightError("--gap belongs to --presplit. For CroW's tiles, use --overlap.")
    export = take_settings(ExportSettings, settings)
    dataset = open_dataset(data)
    plan = presplit_plan(dataset, settings, gap) if presplit else crow(dataset, **settings)
    labels = sample_labels(plan, (presplit_samples if presplit else cut_samples)(plan)) if out or presplit else None
    if out and labels is not None:
        export_samples(plan, labels, Path(out), format, export, overwrite)
        for line in describe(check_labels(dataset)):
            log.info(line)
    after = plan_ratio(plan) if labels is None else dataset_ratio(labels)
    kept = int(plan.is_tile.sum())
    return TileCounts(plan.grid_size, kept, len(plan) - kept, dataset_ratio(dataset), after)
