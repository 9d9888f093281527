"""A dataset's statistics as one HTML page."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from crowsight.analysis.stats import Stats
from crowsight.core.errors import CrowsightError
from crowsight.images.pixels import resize, scaled_size
from crowsight.images.read import read_frame
from crowsight.reports.page import COLOURS, picture, plot, short, write_page
from crowsight.reports.stats_text import counts_table, crow_lines, percent, sizes_table
from crowsight.tiling.plan import Plan

_CLASSES_PLOTTED = 15
_EXAMPLE_SIDE = 1040
_LARGEST_EXAMPLE = 100_000_000


def write_stats_page(stats: Stats, path: Path, title: str) -> None:
    headline: dict[str, object] = {"Images": stats.images, "Objects": stats.boxes, "Classes": len(stats.classes)}
    headline["Images without objects"] = (stats.objects_per_image == 0).sum()
    if stats.plan:
        headline |= {"Foreground": percent(stats.foreground_ratio), "Tile size": f"{stats.plan.settings.tile_size} px"}
    write_page(
        path,
        "stats.html",
        title,
        summary=headline,
        counts=counts_table(stats, stats.splits),
        sizes=sizes_table(stats),
        crow=crow_lines(stats),
        classes=_classes(stats),
        per_image=_per_image(stats),
        sides=_log_histogram(stats.sides, "side, px"),
        relative=_log_histogram(100 * stats.relative_sizes, "share of the image, %"),
        class_sides=_class_sides(stats),
        centres=_centres(stats),
        foreground=_foreground(stats),
        example=_example(stats.plan) if stats.plan else None,
        plotted=_CLASSES_PLOTTED if len(stats.classes) > _CLASSES_PLOTTED else None,
    )


def _commonest(stats: Stats) -> list[tuple[int, str]]:
    """Labels and names, with the commonest last, which a plot puts on top."""
    present = [(label, name) for label, name in enumerate(stats.classes) if stats.classes[name]]
    return sorted(present, key=lambda pair: stats.classes[pair[1]])[-_CLASSES_PLOTTED:]


def _classes(stats: Stats) -> str | None:
    names = [name for _, name in _commonest(stats)]
    if len(names) < 2:
        return None
    with plot(height=1.2 + 0.2 * len(names), xlabel="objects") as drawn:
        left, bars = np.zeros(len(names)), []
        for part in stats.splits.values() or [stats]:
            counts = [part.classes[name] for name in names]
            bars.append(drawn.axes.barh(range(len(names)), counts, left=left))
            left = left + counts
        drawn.axes.set_yticks(range(len(names)), map(short, names))
        if stats.splits:
            drawn.axes.legend(bars, map(short, stats.splits), loc="lower right")
    return drawn.uri


def _per_image(stats: Stats) -> str:
    most = stats.objects_per_image.max(initial=0)
    width = most // 40 + 1
    with plot(xlabel="objects in the image", ylabel="images") as drawn:
        drawn.axes.hist(stats.objects_per_image, (np.arange(0, most + width + 1, width) - 0.5).tolist(), rwidth=0.9)
        for axis in (drawn.axes.xaxis, drawn.axes.yaxis):
            axis.set_major_locator(MaxNLocator(7, integer=True))
    return drawn.uri


def _log_histogram(values: np.ndarray, title: str) -> str | None:
    values = values[values > 0]
    if not len(values):
        return None
    with plot(xlabel=title, ylabel="objects") as drawn:
        drawn.axes.hist(values, np.geomspace(values.min() / 1.5, values.max() * 1.5, 36).tolist(), rwidth=0.9)
        _log_x(drawn.axes)
    return drawn.uri


def _class_sides(stats: Stats) -> str | None:
    sides = {name: stats.sides[(stats.labels == label) & (stats.sides > 0)] for label, name in _commonest(stats)}
    sides = {name: values for name, values in sides.items() if len(values)}
    if len(sides) < 2:
        return None
    low, median, high = np.transpose([np.quantile(values, [0.05, 0.5, 0.95]) for values in sides.values()])
    with plot(height=1.2 + 0.2 * len(sides), xlabel="side, px") as drawn:
        drawn.axes.errorbar(median, range(len(sides)), xerr=[median - low, high - median], fmt="o")
        drawn.axes.set_yticks(range(len(sides)), map(short, sides))
        _log_x(drawn.axes)
    return drawn.uri


def _log_x(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if np.divide(*axes.get_xlim()) > 1e-3 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _centres(stats: Stats) -> str | None:
    x, y = stats.centres[~np.isnan(stats.centres).any(axis=1)].clip(0, 1).T
    if not len(x):
        return None
    counts = np.histogram2d(y, x, int(np.clip(np.sqrt(len(x) / 8), 6, 48)), [(0, 1), (0, 1)])[0]
    with plot(xlabel="x", ylabel="y") as drawn:
        image = drawn.axes.imshow(counts, "magma", PowerNorm(0.7, 0), extent=(0, 1, 1, 0), interpolation="none")
        drawn.axes.grid(False)
        drawn.axes.figure.colorbar(image, label="objects")
    return drawn.uri


def _foreground(stats: Stats) -> str | None:
    if not stats.foreground_ratio:
        return None
    shares = [stats.foreground_ratio_after or 0, stats.foreground_ratio]
    with plot(height=1.6, xlabel="labelled pixels", xmargin=0.15) as drawn:
        bars = drawn.axes.barh(["after CroW", "whole frames"], shares, color=COLOURS[1::-1])
        drawn.axes.bar_label(bars, [percent(share) for share in shares], padding=4)
        drawn.axes.xaxis.set_major_formatter(PercentFormatter(1))
    return drawn.uri


def _example(plan: Plan) -> tuple[str, str] | None:
    """The name and picture of a frame with a typical number of tiles, dimmed where CroW drops them."""
    data = plan.dataset
    tiles = np.bincount(plan.frame_index[plan.is_tile], minlength=len(data))
    showable = np.array([frame.path is not None for frame in data.frames]) & (data.sizes.prod(1) <= _LARGEST_EXAMPLE)
    candidates = np.flatnonzero(showable & (tiles > 0))
    if not len(candidates):
        return None
    index = candidates[np.argsort(tiles[candidates], kind="stable")[len(candidates) // 2]]
    frame = data.frames[index]
    factor = _EXAMPLE_SIDE / max(frame.width, frame.height)
    try:
        pixels = resize(read_frame(frame), *scaled_size(frame.width, frame.height, factor)).array
    except CrowsightError:
        return None  # The figures need no pixels, and `check` reports the image.
    shown, own = pixels // 5 * 2, plan.is_tile & (plan.frame_index == index)
    for x1, y1, x2, y2 in (plan.windows[own] * _EXAMPLE_SIDE // plan.frame_sides[own].max()).tolist():
        shown[y1:y2, x1:x2] = pixels[y1:y2, x1:x2]
    boxes = data.boxes_of(index)
    for x1, y1, x2, y2 in np.rint(boxes.xyxy[boxes.is_object] * factor).astype(int).tolist():
        cv2.rectangle(shown, (x1, y1), (x2, y2), (255, 170, 0))
    return frame.file_name, picture(shown)
