"""The few pairs of a detection and an object that overlap, and the greedy choice among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from crowsight.core.geometry import expand_ranges, intersection, ratio
from crowsight.evaluation.rows import Rows

LEAST_OVERLAP = 0.1
"""Below this, no protocol and no error type cares that two boxes touch."""
_CANDIDATES_AT_ONCE = 1 << 17
_FARTHEST = 1e7


@dataclass(frozen=True)
class Pairs:
    detection: np.ndarray
    object: np.ndarray
    overlap: np.ndarray
    """IoU; with a crowd or region, the share of the detection that lies inside it."""

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.detection[rows], self.object[rows], self.overlap[rows])

    def best_first(self) -> Self:
        """Sorted by detection, then by falling overlap; of equals, the earlier object leads."""
        return self[np.lexsort((self.object, -self.overlap, self.detection))]

    def leaders(self, detections: int) -> tuple[np.ndarray, np.ndarray]:
        """Each detection's first object and its overlap; -1 and 0 without one."""
        leads = self[firsts(self.detection)]
        best, overlap = np.full(detections, -1), np.zeros(detections)
        best[leads.detection], overlap[leads.detection] = leads.object, leads.overlap
        return best, overlap


def overlapping_pairs(detections: Rows, objects: Rows) -> Pairs:
    """Every pair within a frame, of any classes, that overlaps by `LEAST_OVERLAP` or more."""
    found = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    is_zone = objects.is_zone
    for detection, target in _touching(detections, objects):
        shared = intersection(detections.xyxy.take(detection, axis=0), objects.xyxy.take(target, axis=0))
        own = detections.area[detection]
        overlap = ratio(shared, np.where(is_zone[target], own, own + objects.area[target] - shared))
        near = np.flatnonzero(overlap >= LEAST_OVERLAP)
        found.append((detection[near], target[near], overlap[near]))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def firsts(values: np.ndarray) -> np.ndarray:
    """Which elements differ from the one before."""
    return np.concatenate([np.ones(min(len(values), 1), bool), values[1:] != values[:-1]])


def match_greedily(pairs: Pairs, reusable: np.ndarray) -> np.ndarray:
    """The indices of the pairs that result when each detection in turn takes its first object that is still free.

    Pairs are sorted by detection, then by preference. A pair that is the first of both its detection and its object
    cannot be displaced, so all such are settled at once, and a few rounds replace a loop over the detections.
    """
    settled = [np.zeros(0, np.int64)]
    waiting, detection, target = np.arange(len(pairs.object)), pairs.detection, pairs.object
    first_claim = np.full(len(reusable), len(waiting))
    taken = np.zeros(len(reusable), bool)
    while len(waiting):
        first_claim[target] = waiting[-1]
        np.minimum.at(first_claim, target, waiting)
        leads = firsts(detection)
        wins = leads & ((first_claim[target] == waiting) | reusable[target])
        settled.append(waiting[wins])
        taken[target[wins]] = True
        served = wins[leads][np.cumsum(leads) - 1]
        left = np.flatnonzero(~served & (reusable[target] | ~taken[target]))
        waiting, detection, target = waiting[left], detection[left], target[left]
    return np.sort(np.concatenate(settled))


def _touching(detections: Rows, objects: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of boxes that touch. Two spans overlap if one starts inside the other, which sorting reveals."""
    ours, theirs = _Sweep(detections), _Sweep(objects)
    yield from ours.holding_starts_of(theirs, ties=True)
    for target, detection in theirs.holding_starts_of(ours, ties=False):
        yield detection, target


class _Sweep:
    """Boxes sorted from left to right, with the frames laid side by side."""

    def __init__(self, rows: Rows) -> None:
        spans = rows.xyxy[:, ::2].clip(-_FARTHEST, _FARTHEST) + 3 * _FARTHEST * rows.frame[:, None]
        self.order = np.argsort(spans[:, 0])
        self.left, self.right = spans[:, 0][self.order], spans[:, 1][self.order]
        self.top, self.bottom = rows.xyxy[:, 1][self.order], rows.xyxy[:, 3][self.order]

    def holding_starts_of(self, other: "_Sweep", ties: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        starts = np.searchsorted(other.left, self.left, "left" if ties else "right")
        counts = np.maximum(np.searchsorted(other.left, self.right, "right") - starts, 0)
        edges = [*np.flatnonzero(firsts(np.cumsum(counts) // _CANDIDATES_AT_ONCE)), len(counts)]
        for low, high in pairwise(edges):
            own, others = expand_ranges(starts[low:high], counts[low:high])
            own += low
            level = np.flatnonzero((self.top[own] < other.bottom[others]) & (other.top[others] < self.bottom[own]))
            yield self.order[own[level]], other.order[others[level]]
