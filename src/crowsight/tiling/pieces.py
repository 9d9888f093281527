"""The boxes of all of a plan's samples at once, in time that follows their number."""

from collections.abc import Iterator

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.geometry import expand_ranges, intersection
from crowsight.tiling.cut import cut_boxes, scale_boxes
from crowsight.tiling.plan import Plan

ROWS_AT_ONCE = 200_000


def cut_samples(plan: Plan) -> Iterator[tuple[Boxes, np.ndarray]]:
    """What `Plan.boxes_of` gives, for many samples at a time: the boxes from left to right, and each one's sample."""
    data = plan.dataset
    # Sorted by left edge, with frames side by side, the boxes that can reach a window are one run of rows.
    spans = np.clip(data.boxes.xyxy[:, ::2] / data.sizes[data.frame_index, :1], 0, 1) + 2 * data.frame_index[:, None]
    order = np.argsort(spans[:, 0], kind="stable")
    reach = plan.windows[:, ::2] / plan.frame_sides[:, :1] + 2 * plan.frame_index[:, None]
    first = np.searchsorted(np.maximum.accumulate(spans[order, 1]), reach[:, 0])
    counts = np.maximum(np.searchsorted(spans[order, 0], reach[:, 1]) - first, 0)
    boxes, sizes = data.boxes.replace(columns={})[order], data.sizes[plan.frame_index]
    tops, bottoms = np.ascontiguousarray(boxes.xyxy[:, 1::2].T)
    upper, lower = (plan.windows[:, 1::2] * sizes[:, 1:] / plan.frame_sides[:, 1:]).T
    for start, stop in batches(counts):
        places, rows = expand_ranges(first[start:stop], counts[start:stop])
        near = (tops[rows] < lower[start + places]) & (bottoms[rows] > upper[start + places])
        samples, rows = start + places[near], rows[near]
        whole = scale_boxes(boxes.xyxy[rows], sizes[samples], plan.frame_sides[samples]).astype(np.float32)
        inside = intersection(whole, plan.windows[samples]) > 0
        touched, samples = boxes[rows[inside]].replace(xyxy=whole[inside]), samples[inside]
        yield cut_boxes(touched, plan.windows[samples], plan.settings.min_visibility), samples


def batches(costs: np.ndarray, budget: int = ROWS_AT_ONCE) -> Iterator[tuple[int, int]]:
    """Runs of consecutive items that cost about `budget` together."""
    cuts = np.flatnonzero(np.diff(np.cumsum(costs) // budget)) + 1
    return zip([0, *cuts], [*cuts, len(costs)], strict=True)
