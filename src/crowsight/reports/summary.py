"""One CSV row an image: what was found in it, and where and when it was taken."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import astuple

from crowsight.core.files import atomic_file
from crowsight.formats.tables import as_cell
from crowsight.inference.jobs.prediction import Prediction

_FACTS = ("latitude", "longitude", "altitude", "time", "frame", "seconds", "error")


def write_summary(path: Path, predictions: Iterable[Prediction], names: Sequence[str]) -> None:
    with atomic_file(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file_name", "status", "objects", *(f"count_{name}" for name in names), "best_score", *_FACTS])
        for each in predictions:
            facts = [*astuple(each.capture), each.frame, each.seconds, as_cell(each.error or "")]
            table.writerow([as_cell(each.file_name), *_outcome(each, len(names)), *facts])


def _outcome(prediction: Prediction, classes: int) -> list[object]:
    boxes = prediction.found
    if boxes is None:  # Its counts are unknown, which is not zero.
        return ["failed", *[None] * (classes + 2)]
    counts = np.bincount(boxes.labels, minlength=classes).tolist()
    return ["found" if boxes else "empty", len(boxes), *counts, f"{boxes.scores.max():.4f}" if boxes else None]
