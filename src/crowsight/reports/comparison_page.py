"""The HTML report on several detectors."""

from pathlib import Path

from crowsight.evaluation.comparison import Comparison
from crowsight.reports import evaluation_plots as plots
from crowsight.reports import evaluation_text as text
from crowsight.reports.page import write_page
from crowsight.reports.problems import ERROR_NAMES, SIZES, costliest_problems
from crowsight.reports.table import Table


def write_comparison(path: Path, comparison: Comparison) -> None:
    by_name, first = {each.name: each for each in comparison.evaluations}, comparison.evaluations[0]
    tide = {name: list(each.tide.values()) for name, each in by_name.items()}
    sizes = {name: [each.by_size[band]["AP"] for band in SIZES] for name, each in by_name.items()}
    classes = [
        [name, scores.objects, *(getattr(each.per_class[name], "AP", None) for each in by_name.values())]
        for name, scores in first.per_class.items()
        if scores
    ]
    write_page(
        path,
        "comparison.html",
        f"Comparison of {len(by_name)} detectors",
        comparison=comparison,
        setting=text.setting(first),
        score_table=text.score_table(comparison),
        difference_table=text.difference_table(comparison),
        tide_table=text.tide_table(by_name),
        class_table=Table(["AP by class", "objects", *by_name], classes),
        problems={name: costliest_problems(each) for name, each in by_name.items()},
        plots={
            "tide": plots.bars(list(ERROR_NAMES.values()), tide, "AP50 gained"),
            "sizes": plots.bars([f"{SIZES[band]} ({first.by_size[band]['objects']:,})" for band in SIZES], sizes, "AP"),
            "curves": plots.precision_recall({name: plots.mean_curves(each)[0] for name, each in by_name.items()}),
        },
    )
