"""From many boxes to one an object: within a view by suppression, across tiles by matching."""

from collections.abc import Sequence

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.geometry import OUTWARDS, clip, iou
from crowsight.tiling.overlaps import Overlaps

WEAKEST_SHARE = 0.25
"""A box with less than this share of its object's best score is noise, and does not shape it. So a detector need
report nothing below this share of the threshold."""

_PAIRS_AT_ONCE = 1_000_000
_SLACK = 2
"""Pixels by which a detector may miss an edge."""
_SAME_OBJECT = 0.5
_SAME_LARGE_OBJECT = 0.2
"""For two ends of an object that neither tile sees whole: if it lies aslant, their boxes share little."""


def nms(boxes: Boxes, threshold: float) -> Boxes:
    """Greedy non-maximum suppression within each class, above this IoU. The result is sorted by score."""
    order = np.argsort(-boxes.scores, kind="stable")
    xyxy, labels = boxes.xyxy[order], boxes.labels[order]
    kept, waiting = np.empty(0, np.int64), np.arange(len(order))
    size = len(order)
    # Where boxes pile up, the best go first and the rest follow in helpings, so that no pile is ever paired whole.
    while len(waiting):
        rows = np.concatenate([kept, waiting[:size]])
        overlaps = Overlaps(xyxy[rows], labels[rows])
        if overlaps.candidates > _PAIRS_AT_ONCE + 16 * len(rows) and size > max(len(kept) // 4, 256):
            size //= 2
            continue
        kept, waiting = rows[_survivors(xyxy[rows], overlaps, threshold)], waiting[size:]
        size += size // 2
    return boxes[order[kept]]


def merge_tiles(
    found: Sequence[Boxes], windows: np.ndarray, size: tuple[int, int], overview: Boxes | None = None
) -> Boxes:
    """Join the detections of overlapping windows, each in its own coordinates, of a frame of this width and height.

    Boxes of different windows are one object when they agree on the part that both windows see. Two boxes of one
    window never are, so nested and crowded objects survive. An object gets its best score, and its best box that no
    seam cuts; failing that the box from the `overview` of the whole frame; failing that its fragments, joined.
    The result is sorted by score.
    """
    frame = np.array([0, 0, *size], np.float32)
    parts = [*found, overview or Boxes()]
    view = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    seen = np.vstack([windows, frame], dtype=np.float32)[view]
    boxes = Boxes.concatenate(parts)
    xyxy = clip(boxes.xyxy + seen[:, [0, 1, 0, 1]], seen)
    margin = _SLACK + 0.1 * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2)
    cut = ((np.abs(xyxy - seen) <= margin) & (seen != frame)).any(axis=1)
    objects = _join(*_matches(boxes.replace(xyxy=xyxy), view, seen, cut), view)

    scores = np.zeros(len(boxes), np.float32)
    np.maximum.at(scores, objects, boxes.scores)
    order = np.lexsort((-boxes.scores, view == len(found), cut, objects))
    order = order[boxes.scores[order] >= WEAKEST_SHARE * scores[objects[order]]]
    starts = np.flatnonzero(np.diff(objects[order], prepend=-1))
    best = order[starts]
    joined = np.maximum.reduceat(xyxy[order] * OUTWARDS, starts) * OUTWARDS
    merged = boxes[best].replace(xyxy=np.where(cut[best, None], joined, xyxy[best]), scores=scores[objects[best]])
    return merged[np.argsort(-merged.scores, kind="stable")]


def _survivors(xyxy: np.ndarray, overlaps: Overlaps, threshold: float) -> np.ndarray:
    better, worse = overlaps.pairs()
    close = np.flatnonzero(iou(xyxy[better], xyxy[worse]) > threshold)
    close = close[np.argsort(better[close])]
    alive = [True] * len(xyxy)
    for winner, loser in zip(better[close].tolist(), worse[close].tolist(), strict=True):
        if alive[winner]:
            alive[loser] = False
    return np.array(alive, bool)


def _matches(boxes: Boxes, view: np.ndarray, seen: np.ndarray, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of boxes that may be one object, the most trustworthy first."""
    xyxy, slack = boxes.xyxy, _SLACK * OUTWARDS
    a, b = Overlaps(xyxy + slack, boxes.labels).pairs()
    a, b = a[view[a] != view[b]], b[view[a] != view[b]]
    # The slack steadies the comparison of slivers, and lets fragments meet where tiles only touch.
    shared = clip(seen[a], seen[b])
    a_part, b_part = clip(xyxy[a], shared), clip(xyxy[b], shared)
    agreement = iou(a_part + slack, b_part + slack)
    both_ends = cut[a] & cut[b] & (a_part != xyxy[a]).any(axis=1) & (b_part != xyxy[b]).any(axis=1)
    same = agreement >= np.where(both_ends, _SAME_LARGE_OBJECT, _SAME_OBJECT)
    a, b, agreement = a[same], b[same], agreement[same]
    weaker, stronger = np.sort([boxes.scores[a], boxes.scores[b]], axis=0)
    order = np.lexsort((-agreement, -weaker, cut[a] | cut[b], weaker < WEAKEST_SHARE * stronger))
    return a[order], b[order]


def _join(first: np.ndarray, second: np.ndarray, view: np.ndarray) -> np.ndarray:
    """Number each box's object, accepting the pairs in order unless one view would then see an object twice."""
    objects, views = list(range(len(view))), view.tolist()
    members: dict[int, dict[int, int]] = {}
    for a, b in zip(first.tolist(), second.tolist(), strict=True):
        a, b = objects[a], objects[b]
        ours, theirs = members.get(a) or {views[a]: a}, members.get(b) or {views[b]: b}
        if ours.keys().isdisjoint(theirs):
            for row in theirs.values():
                objects[row] = a
            members[a] = ours | theirs
            members.pop(b, None)
    return np.array(objects, np.int64)
