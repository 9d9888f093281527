"""The plots of an evaluation and of a comparison. Each function returns the `src` of an image."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from crowsight.evaluation.account import Evaluation
from crowsight.evaluation.protocols import COCO_RECALLS, IOU_THRESHOLDS
from crowsight.reports.page import COLOURS, plot, short

MOST_CURVES = len(COLOURS)
MOST_CONFUSED = 20


def class_curves(evaluation: Evaluation) -> np.ndarray:
    """Precision at each of `COCO_RECALLS`, shape (IoU thresholds, classes, recalls)."""
    return evaluation.tally.curves.precision_at(COCO_RECALLS).reshape(len(IOU_THRESHOLDS), -1, len(COCO_RECALLS))


def mean_curves(evaluation: Evaluation) -> np.ndarray:
    return class_curves(evaluation)[:, evaluation.tally.objects > 0].mean(axis=1)


def precision_recall(curves: Mapping[str, np.ndarray]) -> str:
    with plot(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02)) as drawn:
        _legend(drawn.axes, [drawn.axes.plot(COCO_RECALLS, curve)[0] for curve in curves.values()], list(curves))
    return drawn.uri


def bars(groups: Sequence[str], series: Mapping[str, Sequence[float | None]], measure: str, stack: bool = False) -> str:
    """Horizontal bars: for each group, one of each series, side by side or stacked."""
    places, count = np.arange(len(groups)), 1 if stack else len(series)
    with plot(height=max(2.2, 0.8 + len(groups) * (0.16 + 0.1 * count)), xlabel=measure) as drawn:
        axes, handles, ends = drawn.axes, [], np.zeros(len(groups))
        for index, values in enumerate(series.values()):
            lengths = np.nan_to_num(np.array(values, float))
            shift = 0 if stack else (index - (count - 1) / 2) * 0.8 / count
            handles.append(axes.barh(places + shift, lengths, 0.8 / count, left=ends))
            ends = ends + lengths * stack
        axes.set_yticks(places, [short(group) for group in groups])
        axes.set(xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))
        axes.grid(False, axis="y")
        if len(series) > 1:
            _legend(axes, handles, list(series))
    return drawn.uri


def against_threshold(evaluation: Evaluation) -> str:
    thresholds = np.linspace(0, max(1, evaluation.sweep.scores.max(initial=0)), 201)
    rates = evaluation.sweep.at(thresholds)
    rates["precision"][thresholds > evaluation.sweep.scores.max(initial=-1)] = np.nan
    with plot(xlabel="score threshold", xlim=thresholds[[0, -1]], ylim=(0, 1.02)) as drawn:
        handles = [drawn.axes.plot(thresholds, values)[0] for values in rates.values()]
        drawn.axes.axvline(evaluation.counts.threshold, color="#555555", linestyle=":")
        _legend(drawn.axes, handles, list(rates))
    return drawn.uri


def counted_against_labelled(evaluation: Evaluation) -> str:
    counts = evaluation.counts
    points, images = np.unique([counts.objects_per_image, counts.detections_per_image], axis=1, return_counts=True)
    with plot(xlabel="objects in the image", ylabel="detections") as drawn:
        drawn.axes.axline((0, 0), slope=1, color="#999999", linewidth=1)
        sizes = 12 + 120 * (images - 1) / max(images.max(), 10)
        drawn.axes.scatter(points[0], points[1], sizes, alpha=0.6, linewidths=0, rasterized=len(images) > 2000)
        for axis in (drawn.axes.xaxis, drawn.axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
    return drawn.uri


def confusion(evaluation: Evaluation) -> str:
    """Of many classes, those with the most mistakes."""
    matrix, names = evaluation.counts.confusion, [*evaluation.matching.truth.names, "background"]
    involved = (matrix.sum(axis=0) + matrix.sum(axis=1))[:-1]
    by_mistakes = np.lexsort((-involved, 2 * matrix.diagonal()[:-1] - involved))[:MOST_CONFUSED]
    shown = [*np.sort(by_mistakes[involved[by_mistakes] > 0]), len(names) - 1]
    shares = (matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    side, labels = 2.2 + 0.42 * len(shown), [short(names[label], 18) for label in shown]
    with plot(side, side, xlabel="detected as", ylabel="labelled as", aspect="equal") as drawn:
        axes, places = drawn.axes, np.arange(len(shown))
        axes.grid(False)
        axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
        axes.invert_yaxis()
        axes.set_xticks(places, labels, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(places, labels)
        for row, column in np.argwhere(shares):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, matrix[shown[row], shown[column]], ha="center", va="center", color=colour, size=8)
    return drawn.uri


def _legend(axes: Axes, handles: list, names: list[str]) -> None:
    # With handles given, a name that starts with an underscore is shown like any other.
    axes.legend(handles, [short(name, 20) for name in names], loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)
