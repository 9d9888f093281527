"""The foreground ratio: the union of the labelled boxes over all pixels, pooled across images."""

from collections.abc import Iterable

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.geometry import area, expand_ranges
from crowsight.core.threads import map_ahead
from crowsight.tiling.pieces import ROWS_AT_ONCE, batches, cut_samples
from crowsight.tiling.plan import Plan

_THREADS = 2
"""As many as one thread that cuts the boxes keeps busy."""


def dataset_ratio(dataset: Dataset) -> float:
    """The foreground ratio of the frames as they are. Frames of unknown size do not count."""
    objects = dataset.select_boxes(dataset.boxes.is_object)

    def clipped(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(objects.offsets[start], objects.offsets[stop])
        frames = objects.frame_index[rows]
        return np.clip(objects.boxes.xyxy[rows], 0, np.tile(dataset.sizes[frames], 2)), frames

    covered = _covered(clipped(*run) for run in batches(np.diff(objects.offsets)))
    return covered / max(float(dataset.sizes.prod(axis=1, dtype=float).sum()), 1)


def plan_ratio(plan: Plan) -> float:
    """The foreground ratio of a plan's samples, tiles and whole frames together."""
    covered = _covered((boxes.xyxy[boxes.is_object], samples[boxes.is_object]) for boxes, samples in cut_samples(plan))
    return covered / max(float(plan.sides.prod(axis=1, dtype=float).sum()), 1)


def _covered(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    return sum(map_ahead(lambda part: union_area(*part), parts, _THREADS))


def union_area(xyxy: np.ndarray, images: np.ndarray) -> float:
    """The exact area that boxes cover, summed over the images that they belong to. Coordinates are not negative.

    Each image is cut into bands, and each band into slabs at every box edge. In a slab, boxes are mere intervals.
    """
    solid = area(xyxy) > 0
    if not solid.any():
        return 0.0
    (x1, y1, x2, y2), images = xyxy[solid].T.astype(float), images[solid] - images.min()
    # Bands keep the work linear in a large scene: a box meets only the edges of its neighbours.
    band_height = 8 * (y2 - y1).mean()
    first, last = (y1 // band_height).astype(np.int64), (y2 // band_height).astype(np.int64)
    boxes, bands = expand_ranges(first, last - first + 1)
    tops, bottoms = (np.clip(y[boxes] / band_height - bands, 0, 1) for y in (y1, y2))
    # Laid side by side on one axis, all bands of all images take one sort.
    shift = (images[boxes] * (last.max() + 1) + bands) * np.ceil(x2.max() + 1)
    edges, places = np.unique(np.stack([x1[boxes], x2[boxes]]) + shift, return_inverse=True)
    left, right = places.reshape(2, -1)
    depth = np.cumsum(np.bincount(left, minlength=len(edges)) - np.bincount(right))
    widths, covered = np.diff(edges), 0.0
    for start, stop in batches(depth, max(ROWS_AT_ONCE, len(boxes))):
        begin = np.clip(left, start, stop)
        pieces, slabs = expand_ranges(begin - start, np.clip(right, start, stop) - begin)
        opens, closes = np.sort(2 * slabs + tops[pieces]), np.sort(2 * slabs + bottoms[pieces])
        opens[1:] = np.maximum(opens[1:], closes[:-1])
        covered += ((closes - opens) * widths[start + closes.astype(np.int64) // 2]).sum()
    return float(covered * band_height)
