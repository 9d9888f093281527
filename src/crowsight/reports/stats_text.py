"""A dataset's statistics as tables and sentences, for the terminal and the page."""

import numpy as np

from crowsight.analysis.stats import QUANTILES, Counts, Stats, count, spread
from crowsight.core.dataset import Dataset
from crowsight.reports.table import Table


def stats_text(stats: Stats) -> str:
    return "\n\n".join([str(counts_table(stats, stats.splits)), str(sizes_table(stats)), "\n".join(crow_lines(stats))])


def dataset_table(dataset: Dataset) -> Table:
    return counts_table(count(dataset), {name: count(dataset.split(name)) for name in dataset.splits})


def counts_table(total: Counts, splits: dict[str, Counts]) -> Table:
    parts = [*splits.values(), total]
    rows: list[list[object]] = [
        ["Images", *(part.images for part in parts)],
        ["Ignored boxes", *(part.ignored for part in parts)],
        ["Objects", *(part.boxes for part in parts)],
        *([f"  {name}", *(part.classes[name] for part in parts)] for name in total.classes),
    ]
    return Table(["", *splits, "all"], rows)


def sizes_table(stats: Stats) -> Table:
    def row(title: str, values: np.ndarray) -> list[object]:
        figures = spread(values)
        return [title, *(_three_digits(figures[name]) if figures else None for name in header)]

    header = [*QUANTILES, "mean"]
    rows = [
        row("Objects an image", stats.objects_per_image),
        row("Object side, px", stats.sides),
        row("Relative size, %", 100 * stats.relative_sizes),
    ]
    if stats.plan:
        widths, heights = stats.plan.dataset.sizes.T
        rows += [row("Image width, px", widths), row("Image height, px", heights)]
    return Table(["", *header], rows)


def crow_lines(stats: Stats) -> list[str]:
    lines = []
    if stats.images_without_size:
        lines.append(
            f"{stats.images_without_size:,} of {stats.images:,} images were not found and have no size in the labels. "
            "Figures that need a size leave them out."
        )
    if plan := stats.plan:
        lines += [
            f"Foreground: {percent(stats.foreground_ratio)} of the pixels; {percent(stats.foreground_ratio_after)} "
            f"after CroW, which keeps {plan.is_tile.sum():,} of {plan.grid_size:,} tiles.",
            f"Training would choose a tile size of {plan.settings.tile_size}.",
            *(f"  {reason}" for reason in stats.reasons),
        ]
    return lines


def percent(share: float | None) -> str:
    return f"{_three_digits(100 * (share or 0))}%"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")
