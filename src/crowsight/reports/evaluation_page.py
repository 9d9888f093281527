"""The HTML report on one detector."""

from pathlib import Path

import numpy as np

from crowsight.evaluation.account import Evaluation
from crowsight.evaluation.tide import ERROR_TYPES, TOTALS
from crowsight.reports import evaluation_plots as plots
from crowsight.reports import evaluation_text as text
from crowsight.reports.mistakes import worst_mistakes
from crowsight.reports.page import write_page
from crowsight.reports.problems import ERROR_NAMES, SIZES, costliest_problems
from crowsight.reports.table import Table

_MOST_BARS = 20
_WORST_COUNTS = 15
_PLOTTED_IOUS = {"IoU 0.5": 0, "IoU 0.75": 5, "IoU 0.9": 8}


def write_evaluation(path: Path, evaluation: Evaluation) -> None:
    truth = evaluation.matching.truth
    misses, alarms = worst_mistakes(evaluation, path)
    write_page(
        path,
        "evaluation.html",
        f"Evaluation of {Path(evaluation.name).name or evaluation.name}",
        evaluation=evaluation,
        dataset=truth.source.absolute().name if truth.source else "",
        setting=text.setting(evaluation),
        problems=costliest_problems(evaluation),
        scores={name: getattr(evaluation, name) for name in ("AP", "AP50", "AP75", "AR")},
        counting=text.counting(evaluation),
        accuracies=text.accuracies(evaluation),
        plots=_plots(evaluation),
        most={"curves": plots.MOST_CURVES, "bars": _MOST_BARS, "confused": plots.MOST_CONFUSED},
        class_table=_class_table(evaluation),
        band_tables=text.band_tables(evaluation),
        tide_table=_tide_table(evaluation),
        count_table=_count_table(evaluation),
        misses=misses,
        alarms=alarms,
    )


def _plots(evaluation: Evaluation) -> dict[str, str]:
    names, objects = evaluation.matching.truth.names, evaluation.tally.objects
    commonest = [label for label in np.argsort(-objects, kind="stable") if objects[label]]
    curves, mean = plots.class_curves(evaluation)[0], plots.mean_curves(evaluation)
    classes = [names[label] for label in commonest[:_MOST_BARS]]
    sizes = {f"{SIZES[band]} ({each['objects']:,})": each for band, each in evaluation.by_size.items() if band in SIZES}
    by_size = {sides: [evaluation.tide_by_size[band][name] for name in ERROR_TYPES] for band, sides in SIZES.items()}
    error_names = list(ERROR_NAMES.values())
    return {
        "class_curves": plots.precision_recall({names[each]: curves[each] for each in commonest[: plots.MOST_CURVES]}),
        "mean_curves": plots.precision_recall({name: mean[level] for name, level in _PLOTTED_IOUS.items()}),
        "classes": plots.bars(
            classes, {key: [getattr(evaluation.per_class[name], key) for name in classes] for key in ("AP", "AP50")}, ""
        ),
        "sizes": plots.bars(list(sizes), {key: [each[key] for each in sizes.values()] for key in ("AP", "AP50")}, ""),
        "tide": plots.bars(error_names, {"": list(evaluation.tide.values())}, "AP50 gained"),
        "tide_by_size": plots.bars(error_names, by_size, "AP50 gained", stack=True),
        "threshold": plots.against_threshold(evaluation),
        "counts": plots.counted_against_labelled(evaluation),
        "confusion": plots.confusion(evaluation),
    }


def _class_table(evaluation: Evaluation) -> Table:
    header, rows = text.class_table(evaluation)
    rates = [vars(evaluation.counts.rates(label)).values() for label in range(len(rows))]
    return Table([*header, "precision", "recall", "F1"], [[*row, *more] for row, more in zip(rows, rates, strict=True)])


def _tide_table(evaluation: Evaluation) -> Table:
    rows = {"all sizes": evaluation.tide | evaluation.tide_totals, **evaluation.tide_by_size}
    rows["number of errors"] = dict(evaluation.errors.counts())
    return Table(["AP50 gained", *ERROR_TYPES, *TOTALS], [[name, *values.values()] for name, values in rows.items()])


def _count_table(evaluation: Evaluation) -> Table:
    counts, frames = evaluation.counts, evaluation.matching.truth.frames
    rows = [
        [frames[each].file_name, counts.objects_per_image[each], counts.detections_per_image[each], f"{error:+,}"]
        for each in np.argsort(-abs(counts.errors), kind="stable")[:_WORST_COUNTS]
        if (error := counts.errors[each])
    ]
    return Table(["worst counts", "objects", "detections", "error"], rows)
