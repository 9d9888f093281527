"""Splits by source image, with classes balanced and related frames kept together."""

import math
from dataclasses import replace

import numpy as np

from crowsight.analysis.kinship import Reel, find_reels
from crowsight.analysis.twins import first_twins
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log

_PASSES = 3


def hold_out(dataset: Dataset, share: float, seed: int = 0) -> Dataset:
    """The same frames, with about `share` of them in `val` and the rest in `train`."""
    return split_dataset(dataset, val=share, seed=seed)


def split_dataset(dataset: Dataset, val: float = 0.2, test: float = 0.0, seed: int = 0) -> Dataset:
    """The same frames, dealt anew into `train`, `val` and `test`.

    Copies of one image always stay together. So do clips, unless there are too few of them to fill the splits.
    """
    if not (val >= 0 and test >= 0 and 0 < val + test < 1):
        raise CrowsightError(f"--val is {val} and --test is {test}; together they must lie between 0 and 1.")
    if seed < 0:
        raise CrowsightError(f"--seed is {seed}; it must be at least 0.")
    shares = {name: share for name, share in (("train", 1 - val - test), ("val", val), ("test", test)) if share}
    originals = first_twins(dataset.frames)
    if len(set(originals)) < len(shares) <= len(dataset):
        log.warning("The image files are copies of each other, so the splits cannot help sharing them.")
        originals = list(range(len(dataset)))
    reels = find_reels(dataset, originals)
    if (sources := sum(len(reel.sources) for reel in reels)) < len(shares):
        raise CrowsightError(
            f"{dataset.source or 'The dataset'} has {sources} source image(s), too few for {' and '.join(shares)}. "
            "Tiles and augmented copies of one image count once. Add more images."
        )
    wanted = np.array(list(shares.values()))
    groups = _groups(reels, longest_clip=len(dataset))
    choice = _deal(dataset, groups, wanted, seed)
    if not (_share_objects(dataset, choice, groups, len(wanted)) and _is_usable(choice, wanted)):
        groups = _groups(reels, longest_clip=max(int(sources * wanted.min() / 4), 1))
        choice = _deal(dataset, groups, wanted, seed)
        _share_objects(dataset, choice, groups, len(wanted))
        _fill_empty_splits(choice, groups, len(wanted))
        if any(reel.is_clip and len({choice[source[0]] for source in reel.sources}) > 1 for reel in reels):
            log.info("Too few clips to keep each in one split, so long ones were cut into runs of consecutive frames.")
    names = list(shares)
    frames = [replace(frame, split=names[place]) for frame, place in zip(dataset.frames, choice, strict=True)]
    return replace(dataset, frames=frames)


def deal_frames(dataset: Dataset, share: float, seed: int) -> np.ndarray:
    """Which of two or more unrelated frames to hold out: about `share` of each class, but never none or all."""
    groups = np.arange(len(dataset))
    choice = _deal(dataset, groups, np.array([1 - share, share]), seed)
    _fill_empty_splits(choice, groups, 2)
    return choice == 1


def _groups(reels: list[Reel], longest_clip: int) -> np.ndarray:
    """For each frame, the number of the run of consecutive source images that it moves with."""
    runs = []
    for sources, is_clip in reels:
        # Consecutive survey photos overlap too, but short runs leave room to balance the classes.
        length = longest_clip if is_clip else min(math.ceil(len(sources) / 100), 20)
        runs += [sources[start : start + length] for start in range(0, len(sources), length)]
    pairs = [(frame, number) for number, run in enumerate(runs) for source in run for frame in source]
    return np.array(sorted(pairs))[:, 1]


def _deal(dataset: Dataset, groups: np.ndarray, wanted: np.ndarray, seed: int) -> np.ndarray:
    """Each frame's split. A group goes where it leaves the least squared error in the shares of images and classes."""
    objects, classes = dataset.boxes.is_object, len(dataset.names)
    # One column a class, and a last one that counts images.
    cells = np.concatenate([groups[dataset.frame_index[objects]], groups]) * (classes + 1)
    cells += np.concatenate([dataset.boxes.labels[objects], np.full(len(groups), classes)])
    cells, counts = np.unique(cells, return_counts=True)
    owners, columns = np.divmod(cells, classes + 1)
    parts = counts / np.bincount(columns, counts)[columns]
    weighted = parts * np.where(columns == classes, 4 * len(np.unique(columns)), 1)
    starts = np.searchsorted(owners, np.arange(owners[-1] + 2))

    # Groups that hold much of something go first, while the others can still make up for them.
    rng = np.random.default_rng(seed)
    order = np.argsort(-np.maximum.reduceat(parts, starts[:-1]) * rng.uniform(0.25, 1, len(starts) - 1))
    held, choice = np.zeros((len(wanted), classes + 1)), np.full(len(order), -1)
    for group in np.tile(order, _PASSES):
        rows = slice(starts[group], starts[group + 1])
        own, part = columns[rows], parts[rows]
        if choice[group] >= 0:
            held[choice[group], own] -= part
        rest = held[:, own]
        training_needs_it = rest[0].min() < 1e-9
        choice[group] = 0 if training_needs_it else ((2 * rest + part) @ weighted[rows] / wanted).argmin()
        held[choice[group], own] += part
    return choice[groups]


def _is_usable(choice: np.ndarray, wanted: np.ndarray) -> bool:
    """Whole clips are worth shares that are well off, but not a starved split."""
    got = np.bincount(choice, minlength=len(wanted)) / len(choice)
    return bool((got >= wanted / 4).all())


def _share_objects(dataset: Dataset, choice: np.ndarray, groups: np.ndarray, splits: int) -> bool:
    """In a survey few images hold any object, yet each split needs some. False if finer groups might give it them."""
    frames = dataset.frame_index[dataset.boxes.is_object]
    for bare in np.setdiff1d(np.arange(1, splits), choice[frames]):
        givers, objects = np.unique(groups[frames[choice[frames] == 0]], return_counts=True)
        if len(givers) < 2:
            return len(np.unique(frames)) < splits
        choice[groups == givers[objects.argmin()]] = bare
    return True


def _fill_empty_splits(choice: np.ndarray, groups: np.ndarray, splits: int) -> None:
    for empty in np.flatnonzero(np.bincount(choice, minlength=splits) == 0):
        richest = np.argmax([len(np.unique(groups[choice == other])) for other in range(splits)])
        choice[groups == groups[choice == richest][-1]] = empty
