"""An experiment's plots: one for each dataset, with the standard deviation over seeds as whiskers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from crowsight.reports.page import plot, short
from crowsight.reports.table import Table
from crowsight.studies.summary import Line, Section, Spread

Series = Mapping[str, Mapping[str, Spread | None]]
"""For each colour, its value in each group."""

_MOST_SERIES = 6
_MOST_BARS = 120


def section_plots(section: Section) -> Iterator[tuple[str, str]]:
    """Each plot with its caption."""
    metrics, vary = section.experiment.metrics, section.experiment.vary
    by_dataset = defaultdict(list)
    for line in section.lines:
        if line.values(metrics[0]):
            by_dataset[line.row.dataset].append(line)
    swept = next((name for name, values in vary.items() if all(type(each) in (int, float) for each in values)), None)
    for dataset, lines in by_dataset.items():
        if len(lines) > _MOST_BARS:
            continue
        if swept:
            yield _curves(_series(lines, metrics[0], swept), swept, metrics[0]), f"{dataset}: {metrics[0]} by {swept}."
        elif len(metrics) > len(lines) > 1:
            series = {_name(line, lines): {metric: line.spread(metric) for metric in metrics} for line in lines}
            yield _bars(series, ""), f"{dataset}."
        else:
            arms = {line.row.arm for line in lines}
            has_groups = 1 < len(arms) <= _MOST_SERIES and len(lines) > len(arms)
            series = defaultdict(dict)
            for line in lines:
                colour, apart = (line.row.arm, "arm") if has_groups else ("", "")
                series[colour][_name(line, lines, apart) or dataset] = line.spread(metrics[0])
            yield _bars(series, metrics[0]), f"{dataset}: {metrics[0]}."


def memory_plot(table: Table) -> str:
    with plot(7, 3.8, xlabel="side of the input in pixels", ylabel="MB", xscale="log", yscale="log") as drawn:
        for model in dict.fromkeys(row[0] for row in table.rows):
            sides, weights, activations = np.array([row[1:4] for row in table.rows if row[0] == model]).T
            (curve,) = drawn.axes.plot(sides, activations, "o-", label=model)
            drawn.axes.plot(sides, weights, "--", color=curve.get_color())
        drawn.axes.set_xticks(sides, [f"{side:g}" for side in sides])
        drawn.axes.yaxis.set_major_formatter("{x:,g}")
        drawn.axes.minorticks_off()
        drawn.axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return drawn.uri


def _name(line: Line, among: Sequence[Line], apart: str = "") -> str:
    """The labels that tell this line from the others, but for one that the plot shows in another way."""
    differing = [name for name in line.labels if name != apart and len({other.labels[name] for other in among}) > 1]
    return ", ".join(line.labels[name] for name in differing)


def _series(lines: Sequence[Line], metric: str, swept: str) -> Series:
    series: dict[str, dict[str, Spread | None]] = defaultdict(dict)
    for line in lines:
        series[_name(line, lines, swept)][line.labels[swept]] = line.spread(metric)
    return series


def _curves(series: Series, swept: str, metric: str) -> str:
    with plot(xlabel=swept, ylabel=metric) as drawn:
        handles = []
        for points in series.values():
            places = sorted(points, key=float)
            means, deviations = _numbers([points[place] for place in places])
            handles.append(drawn.axes.errorbar(list(map(float, places)), means, deviations, fmt="o-", capsize=3))
        drawn.axes.set_ylim(0, 1.1 * drawn.axes.get_ylim()[1])  # From zero, or noise would look like a trend.
        _legend(drawn.axes, handles, list(series))
    return drawn.uri


def _bars(series: Series, measure: str) -> str:
    groups = list(dict.fromkeys(group for values in series.values() for group in values))
    places, count = np.arange(len(groups)), len(series)
    with plot(height=max(1.8, 0.9 + len(groups) * (0.14 + 0.12 * count)), xlabel=measure) as drawn:
        axes, handles = drawn.axes, []
        for index, values in enumerate(series.values()):
            means, deviations = _numbers([values.get(group) for group in groups])
            shift = (index - (count - 1) / 2) * 0.8 / count
            handles.append(axes.barh(places + shift, means, 0.8 / count, xerr=deviations, error_kw={"linewidth": 1}))
        axes.set_yticks(places, [short(group, 36) for group in groups])
        axes.set(xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))
        axes.grid(False, axis="y")
        _legend(axes, handles, list(series))
    return drawn.uri


def _numbers(spreads: Sequence[Spread | None]) -> np.ndarray:
    """Means and deviations, with NaN for what is missing, which is then not drawn."""
    return np.array([spread or (None, None) for spread in spreads], float).T


def _legend(axes: Axes, handles: Sequence, names: Sequence[str]) -> None:
    if len(names) > 1:
        axes.figure.legend(handles, [short(name, 30) for name in names], loc="outside upper center", ncols=2)
