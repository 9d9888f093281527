"""Results in memory, put into the frames and classes of the labels."""

from collections.abc import Sequence

import numpy as np

from crowsight.core.dataset import Dataset, Frame
from crowsight.core.names import join_names
from crowsight.formats.results.classes import no_common_class, some
from crowsight.formats.results.join import join_frames


def check_classes(owner: str, names: Sequence[str], truth: Dataset) -> list[str]:
    """Notes on the classes that only one side has. Raises if the two share none."""
    labels = join_names(names, truth.names)
    if not (labels >= 0).any():
        raise no_common_class(owner, names, truth)
    notes = []
    if extra := [name for name, label in zip(names, labels, strict=True) if label < 0]:
        notes.append(f"The dataset lacks these classes of {owner}, so they are left out: {some(extra)}.")
    if len(lacking := np.setdiff1d(truth.boxes.labels[truth.boxes.is_object], labels)):
        notes.append(f"{owner} lacks these classes, so they score 0: {some(truth.names[each] for each in lacking)}.")
    return notes


def align(owner: str, found: Dataset, truth: Dataset, other_frames: Sequence[Frame] = ()) -> Dataset:
    """Join classes by name and frames by file name, leaving out what belongs to `other_frames` or to other classes."""
    if _names(found) == _names(truth):
        frames = np.arange(len(truth))
    else:
        keys = [(frame.path.absolute().as_posix() if frame.path else frame.file_name, None) for frame in found.frames]
        frames = join_frames(owner, keys, truth, other_frames)
    frame, label = frames[found.frame_index], np.append(join_names(found.names, truth.names), -1)[found.boxes.labels]
    kept = (frame >= 0) & (label >= 0)
    boxes = found.boxes.replace(labels=label, names=truth.names)[kept]
    return Dataset(truth.frames, boxes, frame[kept], truth.category_ids, found.format, found.source)


def _names(dataset: Dataset) -> list[str]:
    return [frame.file_name for frame in dataset.frames]
