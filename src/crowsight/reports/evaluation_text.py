"""An evaluation or a comparison as tables, which the terminal and the pages share."""

from collections.abc import Mapping
from typing import Any

from crowsight.evaluation.account import Evaluation
from crowsight.evaluation.comparison import FEWEST_IMAGES, Comparison, Difference
from crowsight.evaluation.tide import ERROR_TYPES, TOTALS
from crowsight.reports.problems import costliest_problems
from crowsight.reports.table import Table, cell, printable

_SCORES = ("AP", "AP50", "AP75", "AR")


def evaluation_text(evaluation: Evaluation) -> str:
    headline = {name: getattr(evaluation, name) for name in _SCORES} | evaluation.recall_by_cap
    parts = [f"{setting(evaluation)}\n{_listed(headline)}", class_table(evaluation), *band_tables(evaluation)]
    parts += [tide_table({"AP50 gained": evaluation}), f"{counting(evaluation)}\n{_listed(accuracies(evaluation))}"]
    problems = (printable(f"{place}. {' '.join(each)}") for place, each in enumerate(costliest_problems(evaluation), 1))
    return "\n\n".join(map(str, [*parts, "\n".join(problems)])).rstrip()


def comparison_text(comparison: Comparison) -> str:
    by_name = {each.name: each for each in comparison.evaluations}
    bootstrap = f"Paired bootstrap over images, {comparison.resamples:,} resamples:\n{difference_table(comparison)}"
    parts = [setting(comparison.evaluations[0]), score_table(comparison), tide_table(by_name), bootstrap]
    return "\n\n".join(map(str, parts))


def setting(evaluation: Evaluation) -> str:
    truth, protocol = evaluation.matching.truth, evaluation.matching.protocol
    cap = "no cap on detections"
    if evaluation.max_detections:
        each = "an image" if protocol.cap_across_classes else "an image and class"
        cap = f"at most {evaluation.max_detections:,} detections {each}"
    split = f" of {', '.join(truth.splits)}" if truth.splits else ""
    return f"Protocol {protocol.name}, {cap}; {len(truth):,} images{split}, {evaluation.scores.objects:,} objects."


def counting(evaluation: Evaluation) -> str:
    counts = evaluation.counts
    rates, error = counts.rates(), counts.count_error()
    why = " (the best F1 on these images)" if evaluation.threshold_is_fitted else ""
    return (
        f"At score {counts.threshold:.3f}{why}: precision {cell(rates.precision)}, recall {cell(rates.recall)}, "
        f"F1 {cell(rates.F1)}. An image's count is off by {error['MAE']:.2f} on average, "
        f"with a bias of {error['bias']:+.2f}."
    )


def accuracies(evaluation: Evaluation) -> dict[str, float | None]:
    values = evaluation.detection_accuracy | (evaluation.slots.overall() if evaluation.slots else {})
    return {name.replace("no_", "no-").replace("_", " "): value for name, value in values.items()}


def class_table(evaluation: Evaluation) -> Table:
    rows = [
        [name, scores.objects if scores else 0, *(scores and getattr(scores, key) for key in (*_SCORES, "recall50"))]
        for name, scores in evaluation.per_class.items()
    ]
    return Table(["class", "objects", *_SCORES, "recall50"], rows)


def band_tables(evaluation: Evaluation) -> list[Table]:
    """By size, by relative size where the images' sizes are known, and by each column."""
    groups = [("size", evaluation.by_size), ("relative size", evaluation.by_relative_size)]
    keys = ["objects", *_SCORES, "located", "classified"]
    keys += ["object_accuracy", "class_accuracy"] if evaluation.slots else []
    return [
        Table(
            [title, *(key.replace("_", " ") for key in keys)],
            [[name, *(scores[key] for key in keys)] for name, scores in bands.items()],
        )
        for title, bands in (*groups, *evaluation.by_column.items())
        if any(scores["objects"] for scores in bands.values())
    ]


def tide_table(evaluations: Mapping[str, Evaluation]) -> Table:
    rows = [[name, *each.tide.values(), *each.tide_totals.values()] for name, each in evaluations.items()]
    return Table(["TIDE", *ERROR_TYPES, *TOTALS], rows)


def score_table(comparison: Comparison) -> Table:
    sizes = ("small", "medium", "large")
    rows = [
        [each.name, *(getattr(each, key) for key in _SCORES), *(each.by_size[size]["AP"] for size in sizes)]
        for each in comparison.evaluations
    ]
    return Table(["detector", *_SCORES, *(f"AP {size}" for size in sizes)], rows)


def difference_table(comparison: Comparison) -> Table:
    rows = [
        [
            f"{each.name} against {each.against}",
            each.metric,
            f"{each.difference:+z.4f}",
            f"{each.low:+z.4f} to {each.high:+z.4f}",
            each.p_value,
            verdict(each, comparison),
        ]
        for each in comparison.differences
    ]
    return Table(["pair", "score", "difference", "95% interval", "p", "verdict"], rows)


def verdict(difference: Difference, comparison: Comparison) -> str:
    if difference.is_real:
        return "really better" if difference.low > 0 else "really worse"
    return "too few images to tell" if comparison.images < FEWEST_IMAGES else "could be chance"


def _listed(values: Mapping[str, Any]) -> str:
    return "   ".join(f"{name} {cell(value)}" for name, value in values.items())
