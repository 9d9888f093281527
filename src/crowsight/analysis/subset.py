"""The filtering of the YOLOv3 study: by class, by relative size, by balance and by count."""

from dataclasses import replace

import numpy as np

from crowsight.analysis.classes import keep_classes, rename_classes
from crowsight.analysis.settings import SubsetSettings
from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import area
from crowsight.core.names import name_key
from crowsight.formats.assemble import is_in_fractions
from crowsight.formats.load import load_dataset


def make_subset(dataset: Dataset, settings: SubsetSettings) -> Dataset:
    """The dataset that passes the filters. Decodes no pixels and writes nothing."""
    rng = np.random.default_rng(settings.seed)
    if settings.rename:
        dataset = rename_classes(dataset, settings.rename)
    if settings.classes:
        dataset = keep_classes(dataset, settings.classes)
    if settings.classes_of:
        dataset = keep_classes(dataset, _shared_classes(dataset, settings.classes_of))
    if settings.limits_size:
        dataset = _filter_sizes(dataset, settings)
    if settings.drop_empty or settings.limits_size:
        dataset = dataset.select(np.unique(dataset.frame_index[dataset.boxes.is_object]))
    if not len(dataset):
        raise CrowsightError(f"No image of {dataset.source or 'the dataset'} passes these filters. Loosen them.")
    if settings.balance:
        kept = [part[_balanced_frames(dataset.select(part), settings.balance_ratio, rng)] for part in _parts(dataset)]
        dataset = dataset.select(np.sort(np.concatenate(kept)))
    if settings.max_images and settings.max_images < len(dataset):
        dataset = dataset.select(_sample_frames(dataset, settings.max_images, rng))
    return _ignore_surplus(dataset, settings.balance_ratio, rng) if settings.balance else dataset


def _shared_classes(dataset: Dataset, other: str) -> list[str]:
    theirs = load_dataset(other).names
    keys = set(map(name_key, theirs))
    if shared := [name for name in dataset.names if name_key(name) in keys]:
        return shared
    raise CrowsightError(
        f"{other} has the classes {', '.join(theirs)}; none is among {', '.join(dataset.names)}. Try --rename."
    )


def _filter_sizes(dataset: Dataset, settings: SubsetSettings) -> Dataset:
    pixels = np.where(is_in_fractions(dataset), 1, dataset.sizes.prod(axis=1))[dataset.frame_index]
    if (pixels <= 0).any():
        name = dataset.frames[dataset.frame_index[pixels.argmin()]].file_name
        raise CrowsightError(f"Relative sizes need the size of {name}: the labels lack it and the image was not found.")
    relative = area(dataset.boxes.xyxy.astype(float)) / pixels
    misfit = np.zeros(len(relative), bool)
    if settings.smaller_than is not None:
        misfit |= relative >= settings.smaller_than
    if settings.larger_than is not None:
        misfit |= relative <= settings.larger_than
    misfit &= dataset.boxes.is_object
    if settings.by_object:
        return _ignore(dataset, misfit)
    return dataset.select(np.setdiff1d(np.arange(len(dataset)), dataset.frame_index[misfit]))


def _balanced_frames(dataset: Dataset, ratio: float, rng: np.random.Generator) -> np.ndarray:
    """Frames that fill each class's quota, rarest class first, with few objects of classes that are already full."""
    objects = dataset.boxes.is_object
    frames, labels = dataset.frame_index[objects], dataset.boxes.labels[objects]
    totals, kept = np.bincount(labels), np.zeros(len(dataset), bool)
    if not len(labels):
        return ~kept
    quota = _quota(totals, ratio)
    for label in np.argsort(totals, kind="stable"):
        held = np.bincount(labels[kept[frames]], minlength=len(totals))
        useful = np.bincount(frames[labels == label], minlength=len(dataset)) * ~kept
        wasted = np.bincount(frames[held[labels] >= quota], minlength=len(dataset))
        candidates = rng.permutation(np.flatnonzero(useful))
        candidates = candidates[np.argsort(wasted[candidates] / useful[candidates], kind="stable")]
        kept[candidates[held[label] + np.cumsum(useful[candidates]) - useful[candidates] < quota]] = True
    # Images without objects keep their share of the dataset.
    empty = rng.permutation(np.setdiff1d(np.arange(len(dataset)), frames))
    kept[empty[: round(len(empty) * kept.sum() / (len(dataset) - len(empty)))]] = True
    return kept


def _ignore_surplus(dataset: Dataset, ratio: float, rng: np.random.Generator) -> Dataset:
    surplus, labels = np.zeros(len(dataset.boxes), bool), dataset.boxes.labels
    for part in _parts(dataset):
        rows = rng.permutation(np.flatnonzero(dataset.boxes.is_object & np.isin(dataset.frame_index, part)))
        if len(rows):
            rows = rows[np.argsort(labels[rows], kind="stable")]
            rank_in_class = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
            surplus[rows] = rank_in_class >= _quota(np.bincount(labels[rows]), ratio)
    return _ignore(dataset, surplus)


def _sample_frames(dataset: Dataset, count: int, rng: np.random.Generator) -> np.ndarray:
    """A random choice in which each split keeps its share, and at least one frame where `count` allows."""
    turn = np.empty(len(dataset))
    for part in _parts(dataset):
        turn[rng.permutation(part)] = np.arange(len(part)) / len(part)
    return np.sort(np.argsort(turn, kind="stable")[:count])


def _quota(counts: np.ndarray, ratio: float) -> int:
    return int(counts[counts > 0].min() * ratio)


def _parts(dataset: Dataset) -> list[np.ndarray]:
    """The frame indices of each split."""
    splits = np.array([frame.split for frame in dataset.frames])
    return [np.flatnonzero(splits == name) for name in np.unique(splits)]


def _ignore(dataset: Dataset, rows: np.ndarray) -> Dataset:
    return replace(dataset, boxes=dataset.boxes.replace(ignore=np.where(rows, Ignore.REGION, dataset.boxes.ignore)))
