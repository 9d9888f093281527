"""Parsed rows become a `Dataset` with the frames and classes of the labels, or a message that says why they cannot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crowsight.core.boxes import ANY_CLASS, Boxes, Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.names import join_names
from crowsight.formats.results.classes import no_common_class, some
from crowsight.formats.results.images import FrameFinder
from crowsight.formats.results.rows import Key, Layout, Parsed
from crowsight.formats.xywh import from_xywh, to_xywh

_LEFT_OUT = -2
_FARTHEST = 1e9


def join(path: Path, parsed: Parsed, truth: Dataset, other_frames: Sequence[Frame]) -> Dataset:
    image, category, values, scores = parsed.arrays()
    images = list(parsed.images)
    unusable = ~((np.abs(values) < _FARTHEST).all(axis=1) & (np.abs(scores) < _FARTHEST))
    if unusable.any():
        row = unusable.argmax()
        raise CrowsightError(
            f"{path} has NaN, infinite or huge values in {unusable.sum():,} of its rows; the first is for image "
            f"{_shown(images[image[row]])!r}: box {values[row].tolist()}, score {scores[row]}. Check the detector."
        )
    frame = join_frames(path, images, truth, other_frames)[image]
    label = _labels(path, parsed, truth)[category]
    notes = []
    if (frame == _LEFT_OUT).any():
        notes.append(f"Left out {(frame == _LEFT_OUT).sum():,} detections in images of other splits.")
    if (label == _LEFT_OUT).any():
        classes = list(parsed.classes)
        names = some(_shown(classes[index]) for index in np.unique(category[label == _LEFT_OUT]))
        notes.append(f"Left out {(label == _LEFT_OUT).sum():,} detections of classes that the dataset lacks: {names}.")

    rows = np.flatnonzero((frame != _LEFT_OUT) & (label != _LEFT_OUT))
    rows = rows[np.argsort(frame[rows], kind="stable")]
    frame, label, scores = frame[rows], label[rows], scores[rows]
    xywh = _in_pixels(path, values.take(rows, axis=0), parsed.layout, truth, frame)
    if empty := (np.minimum(xywh[:, 2], xywh[:, 3]) <= 0).sum():
        notes.append(f"{empty:,} detections have no area or are inverted; they count as false.")
    boxes = Boxes(
        from_xywh(xywh),
        label,
        scores,
        names=truth.names,
        ignore=np.where(label == ANY_CLASS, Ignore.REGION, Ignore.NONE),
        columns={"xywh": xywh, "exact_score": scores},
    )
    return Dataset(truth.frames, boxes, frame, truth.category_ids, "results", path, notes)


def join_frames(owner: object, keys: Sequence[Key], truth: Dataset, other_frames: Sequence[Frame]) -> np.ndarray:
    """For each image of the results its frame in `truth`, or a negative number for one of `other_frames`."""
    finder = FrameFinder([*truth.frames, *other_frames])
    fits = [finder.find(key) for key in keys]
    if unknown := [_shown(key) for key, fit in zip(keys, fits, strict=True) if not fit]:
        by_id = keys[0][0] is None and truth.frames[0].id is not None
        raise CrowsightError(
            f"{owner} names {len(unknown):,} unknown images: {some(unknown, 3)}. The images of "
            f"{truth.source or 'the dataset'} are {some((f.id if by_id else f.file_name for f in truth.frames), 3)}. "
            "Rows are joined on file_name, or else on image_id: check that both are for the same images."
        )
    frames, claimed = np.full(len(keys), _LEFT_OUT), dict[int, object]()
    for position, (key, fit) in enumerate(zip(keys, fits, strict=True)):
        scored = [index for index in fit if index < len(truth)]
        if len(scored) > 1:
            names = some((str(truth.frames[index].path or truth.frames[index].file_name) for index in scored), 3)
            raise CrowsightError(f"In {owner}, the image {_shown(key)!r} could be any of {names}. Give its folder too.")
        if scored:
            frames[position] = scored[0]
            if key[0] is not None and claimed.setdefault(scored[0], key[0]) != key[0]:
                raise CrowsightError(
                    f"In {owner}, both {claimed[scored[0]]!r} and {key[0]!r} fit the image "
                    f"{truth.frames[scored[0]].file_name}. Keep the rows of only one."
                )
    if keys and (frames == _LEFT_OUT).all():
        other = other_frames[fits[0][0] - len(truth)].split
        raise CrowsightError(
            f"{owner} is for the split {other!r}, not {truth.frames[0].split!r}. Pass --split {other}."
        )
    return frames


def _labels(path: Path, parsed: Parsed, truth: Dataset) -> np.ndarray:
    by_id = {str(each): ANY_CLASS for each in parsed.unscored_ids}
    by_id |= {str(each): label for label, each in enumerate(truth.category_ids)}
    names = [name for name, _ in parsed.classes if name is not None]
    by_name = dict(zip(names, join_names(names, truth.names).tolist(), strict=True))
    if names and max(by_name.values()) < 0:
        raise no_common_class(path, by_name, truth)
    # A name tells a class that the dataset lacks; an unknown id may mean that all the others are shifted too.
    if unknown := [each for name, each in parsed.classes if name is None and str(each) not in by_id]:
        known = some(dict(zip(truth.category_ids, truth.names, strict=True)).items(), 12)
        raise CrowsightError(
            f"{path} has the unknown category ids {some(unknown)}. The dataset's classes are {known}. "
            "Use these ids, or name each row's class in category_name."
        )
    by_name = {name: _LEFT_OUT if label < 0 else label for name, label in by_name.items()}
    return np.array([by_id[str(each)] if name is None else by_name[name] for name, each in parsed.classes], np.int64)


def _in_pixels(path: Path, values: np.ndarray, layout: Layout, truth: Dataset, frame: np.ndarray) -> np.ndarray:
    """Left, top, width and height."""
    if layout == "normalised":
        sizes = truth.sizes[frame]
        if not sizes.all():
            name = truth.frames[frame[sizes.min(axis=1).argmin()]].file_name
            raise CrowsightError(f"{path} holds fractions of each image, but {name} is missing and its size unknown.")
        return np.hstack([(values[:, :2] - values[:, 2:] / 2) * sizes, values[:, 2:] * sizes])
    if 0 < values.max(initial=0) <= 1.5 < truth.boxes.xyxy.max(initial=0) / 2:
        raise CrowsightError(
            f"The boxes in {path} look normalised: no value is above {values.max():.3g}. This format takes pixels. "
            "Multiply them by each image's width and height."
        )
    return to_xywh(values) if layout == "xyxy" else values


def _shown(key: Key) -> object:
    return key[1] if key[0] is None else key[0]
