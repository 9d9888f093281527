"""The foreground ratio: the union of the labelled boxes over all pixels, pooled across images."""

from collections.abc import Iterator

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.geometry import area, clip, expand_ranges
from crowsight.tiling.cut import is_labelled, scale_boxes
from crowsight.tiling.plan import Plan

_ROWS_AT_ONCE = 200_000


def dataset_ratio(dataset: Dataset) -> float:
    """The foreground ratio of the frames as they are. Frames of unknown size do not count."""
    objects = dataset.select_boxes(dataset.boxes.is_object)
    covered = 0.0
    for start, stop in _batches(np.diff(objects.offsets)):
        rows = slice(objects.offsets[start], objects.offsets[stop])
        frames = objects.frame_index[rows]
        covered += union_area(np.clip(objects.boxes.xyxy[rows], 0, np.tile(dataset.sizes[frames], 2)), frames - start)
    return covered / max(float(dataset.sizes.prod(axis=1, dtype=float).sum()), 1)


def plan_ratio(plan: Plan) -> float:
    """The foreground ratio of a plan's samples, tiles and whole frames together."""
    covered = sum(union_area(xyxy, samples) for xyxy, samples in _labelled_fragments(plan))
    return covered / max(float(plan.sides.prod(axis=1, dtype=float).sum()), 1)


def union_area(xyxy: np.ndarray, images: np.ndarray) -> float:
    """The exact area that boxes cover, summed over the images that they belong to. Coordinates are not negative.

    Each image is cut into bands, and each band into slabs at every box edge. In a slab, boxes are mere intervals.
    """
    solid = area(xyxy) > 0
    if not solid.any():
        return 0.0
    (x1, y1, x2, y2), images = xyxy[solid].T.astype(float), images[solid]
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
    for start, stop in _batches(depth, max(_ROWS_AT_ONCE, len(boxes))):
        begin = np.clip(left, start, stop)
        pieces, slabs = expand_ranges(begin - start, np.clip(right, start, stop) - begin)
        opens, closes = np.sort(2 * slabs + tops[pieces]), np.sort(2 * slabs + bottoms[pieces])
        opens[1:] = np.maximum(opens[1:], closes[:-1])
        covered += ((closes - opens) * widths[start + closes.astype(np.int64) // 2]).sum()
    return float(covered * band_height)


def _labelled_fragments(plan: Plan) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """What `Plan.boxes_of` labels, for many samples at a time: the boxes, and a number for each one's sample."""
    data = plan.dataset.select_boxes(plan.dataset.boxes.is_object)
    # Sorted by left edge, with frames side by side, the boxes that can reach a window are one run of rows.
    spans = np.clip(data.boxes.xyxy[:, ::2] / data.sizes[data.frame_index, :1], 0, 1) + 2 * data.frame_index[:, None]
    order = np.argsort(spans[:, 0])
    reach = plan.windows[:, ::2] / plan.frame_sides[:, :1] + 2 * plan.frame_index[:, None]
    first = np.searchsorted(np.maximum.accumulate(spans[order, 1]), reach[:, 0])
    counts = np.maximum(np.searchsorted(spans[order, 0], reach[:, 1]) - first, 0)
    xyxy, sizes = data.boxes.xyxy[order], data.sizes[plan.frame_index]
    tops, bottoms = np.ascontiguousarray(xyxy[:, 1::2].T)
    upper, lower = (plan.windows[:, 1::2] * sizes[:, 1:] / plan.frame_sides[:, 1:]).T
    for start, stop in _batches(counts):
        places, rows = expand_ranges(first[start:stop], counts[start:stop])
        near = (tops[rows] < lower[start + places]) & (bottoms[rows] > upper[start + places])
        samples = start + places[near]
        whole = scale_boxes(xyxy[rows[near]], sizes[samples], plan.frame_sides[samples]).astype(np.float32)
        fragments = clip(whole, plan.windows[samples])
        labelled = is_labelled(whole, fragments, plan.settings.min_visibility)
        yield fragments[labelled], samples[labelled] - start


def _batches(costs: np.ndarray, budget: int = _ROWS_AT_ONCE) -> Iterator[tuple[int, int]]:
    """Runs of consecutive items that cost about `budget` together."""
    cuts = np.flatnonzero(np.diff(np.cumsum(costs) // budget)) + 1
    return zip([0, *cuts], [*cuts, len(costs)], strict=True)
