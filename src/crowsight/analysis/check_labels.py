"""Faults that show in the labels alone. Opens no file, so training can afford it on any dataset."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np

from crowsight.analysis.findings import Finding
from crowsight.analysis.kinship import source_name
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.geometry import area
from crowsight.formats.assemble import is_in_fractions

_EDGE_TOLERANCE = 1
"""Pixels. Tools disagree on whether coordinates start at 0 or 1."""


def check_labels(dataset: Dataset) -> list[Finding]:
    missing = [Finding.of("missing image", frame, "not found.") for frame in dataset.frames if frame.path is None]
    return [*missing, *_box_faults(dataset), *_untrained_classes(dataset), *_copies_across_splits(dataset)]


def _box_faults(dataset: Dataset) -> Iterator[Finding]:
    boxes, frames = dataset.boxes, dataset.frame_index
    rows = boxes.columns.get("row", np.arange(len(boxes)) - dataset.offsets[frames] + 1)
    in_pixels = ~is_in_fractions(dataset)[frames]
    limits = np.tile(np.where(dataset.sizes > 0, dataset.sizes, np.inf), 2)[frames]
    inside, shortest = np.clip(boxes.xyxy, 0, limits), boxes.sides.min(axis=1)

    def finding(kind: str, box: np.integer, found: str) -> Finding:
        corners = ", ".join(f"{value:g}" for value in boxes.xyxy[box].tolist())
        return Finding.of(kind, dataset.frames[frames[box]], f"the box ({corners}) {found}.", int(rows[box]))

    degenerate = (shortest == 0) | (in_pixels & (shortest > 0) & (shortest <= 1))
    sound = (shortest > 0) & ~degenerate
    outside = sound & (area(inside) == 0)
    over = sound & ~outside & (np.abs(inside - boxes.xyxy) > _EDGE_TOLERANCE).any(axis=1)
    for box in np.flatnonzero(shortest < 0):
        yield finding("inverted box", box, "ends before it starts")
    for box in np.flatnonzero(degenerate):
        yield finding("degenerate box", box, "is {:g} x {:g} px".format(*(boxes.xyxy[box, 2:] - boxes.xyxy[box, :2])))
    for kind, faulty, verb in (("box outside its image", outside, "lies"), ("box over the edge", over, "reaches")):
        for box in np.flatnonzero(faulty):
            width, height = dataset.sizes[frames[box]]
            yield finding(kind, box, f"{verb} outside the image" + (f" of {width} x {height} px" if width else ""))

    objects = np.flatnonzero(boxes.is_object)
    # Each pair of coordinates sorts as one integer, which makes equal boxes neighbours.
    keys = np.vstack([boxes.xyxy[objects].view(np.int64).T, frames[objects]])
    order = np.lexsort(keys)
    repeats = np.flatnonzero(~np.diff(keys[:, order]).any(axis=0))
    for first, box in zip(objects[order[repeats]], objects[order[repeats + 1]], strict=True):
        names = [dataset.names[label] for label in boxes.labels[[box, first]]]
        conflict = "" if names[0] == names[1] else f", as {names[0]} instead of {names[1]}"
        yield finding("duplicate box", box, f"repeats row {rows[first]}{conflict}")

    if not (sound & ~outside & boxes.is_object).any():
        found = f"none of its {len(boxes):,} boxes is a usable object."
        yield Finding("no objects", f"{dataset.source or 'The dataset'}: {found}", dataset.source)


def _untrained_classes(dataset: Dataset) -> Iterator[Finding]:
    if "train" not in dataset.splits:
        return
    objects = dataset.select_boxes(dataset.boxes.is_object)
    labels, trained = objects.boxes.labels, objects.split("train").boxes.labels
    if len(labels) and not len(trained):
        yield Finding("no objects", f"{dataset.source or 'The dataset'}: the train split has none.", dataset.source)
    for label in np.setdiff1d(labels, trained):
        frame = dataset.frames[objects.frame_index[(labels == label).argmax()]]
        yield Finding.of("class not in train", frame, f"holds {dataset.names[label]!r}, which train does not.")


def _copies_across_splits(dataset: Dataset) -> Iterator[Finding]:
    by_source: dict[str, dict[str, Frame]] = defaultdict(dict)
    for frame in dataset.frames if len(dataset.splits) > 1 else ():
        by_source[source_name(frame)].setdefault(frame.split, frame)
    for source, by_split in by_source.items():
        first, *others = by_split.values()
        for frame in others:
            # Equal names alone say nothing: many datasets number each split from 1.
            if any(PurePosixPath(each.file_name).stem.lower() != source for each in (first, frame)):
                found = f"is in {frame.split}, and by its name made from the same image as {first.file_name}"
                yield Finding.of("copies in several splits", frame, f"{found} in {first.split}.")
