"""Keeping, renaming and merging classes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from crowsight.core.boxes import ANY_CLASS
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError, check_choice

PEDESTRIAN_VEHICLE = "pedestrian-vehicle"
_VISDRONE_MERGE = {"pedestrian": "pedestrian", "people": "pedestrian"} | dict.fromkeys(
    ("bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"), "vehicle"
)


def rename_classes(dataset: Dataset, rules: Iterable[str]) -> Dataset:
    """Apply rules such as `van=car`. Classes that end with one name merge."""
    renamed: dict[str, str] = {}
    for rule in (part.strip() for text in rules for part in (text.split(",") if text.count("=") > 1 else [text])):
        old, _, new = (side.strip() for side in rule.partition("="))
        if rule == PEDESTRIAN_VEHICLE:
            if not _VISDRONE_MERGE.keys() <= set(dataset.names):
                raise CrowsightError(f"--rename {rule} needs VisDrone's classes; found {', '.join(dataset.names)}.")
            renamed |= _VISDRONE_MERGE
        elif new:
            check_choice("class", old, dataset.names)
            renamed[old] = new
        else:
            raise CrowsightError(f"--rename is {rule!r}; expected OLD=NEW, such as van=car, or {PEDESTRIAN_VEHICLE}.")
    return _relabel(dataset, [renamed.get(name, name) for name in dataset.names])


def keep_classes(dataset: Dataset, wanted: Iterable[str]) -> Dataset:
    """Only these classes; the others become background. One item may list several, with commas."""
    kept = [part.strip() for text in wanted for part in ([text] if text in dataset.names else text.split(","))]
    for name in kept:
        check_choice("class", name, dataset.names)
    return _relabel(dataset, [name if name in kept else None for name in dataset.names])


def _relabel(dataset: Dataset, new_names: Sequence[str | None]) -> Dataset:
    """Give each class its new name, or drop it. A merged class takes the id of its first member."""
    names = [name for name in dict.fromkeys(new_names) if name is not None]
    dropped = ANY_CLASS - 1
    # The last entry is the one that ANY_CLASS indexes.
    table = np.array([dropped if name is None else names.index(name) for name in new_names] + [ANY_CLASS])
    labels = table[dataset.boxes.labels]
    kept = labels != dropped
    return replace(
        dataset,
        boxes=dataset.boxes[kept].replace(labels=labels[kept], names=names),
        frame_index=dataset.frame_index[kept],
        category_ids=[dataset.category_ids[new_names.index(name)] for name in names],
    )
