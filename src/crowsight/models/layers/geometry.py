"""Boxes as centres and sides, each with x and y on its last axis, and the cells of a map around them."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

_PAIRS_AT_ONCE = 1 << 18
_LEAST_SIDE = 0.5  # pixels; keeps the logarithms and ratios of a sliver's sides finite


def centres_and_sides(xyxy: Tensor) -> tuple[Tensor, Tensor]:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2, (xyxy[:, 2:] - xyxy[:, :2]).clamp(min=_LEAST_SIDE)


def corners(centres: Tensor, sides: Tensor) -> Tensor:
    return torch.cat([centres - sides / 2, centres + sides / 2], 1)


def candidate_rows(centres: Tensor, sides: Tensor, scores: Tensor, labels: Tensor, images: Tensor) -> Tensor:
    """The rows that `Detector.decode` returns."""
    return torch.cat([corners(centres, sides), torch.stack([scores, labels.float(), images.float()], 1)], 1)


def iou(sides: Tensor, other_sides: Tensor, distance: Tensor | None = None) -> Tensor:
    """The IoU of boxes whose centres lie `distance` apart, or coincide. Arguments broadcast."""
    common = torch.minimum(sides, other_sides)
    if distance is not None:
        common = torch.minimum(common, (sides + other_sides) / 2 - distance.abs()).clamp(min=0)
    shared = area(common)
    return shared / (area(sides) + area(other_sides) - shared)


def area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def reach_of(sides: Tensor, least_iou: float) -> Tensor:
    """How far from a box's centre that of any other box can lie, if they are to overlap by `least_iou`."""
    return sides * (1 - least_iou) / (2 * least_iou)


def cell_of(points: Tensor, height: int, width: int) -> Tensor:
    """The cell of a map, as x and y, that is nearest to each point. Points are in cells."""
    x, y = points.long().unbind(1)
    return torch.stack([x.clamp(0, width - 1), y.clamp(0, height - 1)], 1)


def cells_around(points: Tensor, reach: Tensor, height: int, width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Pair each point with the cells whose centres are within its reach on both axes. Both are in cells.

    Yields indexes of points (n,) and cells (n, 2), a bounded number at a time. So work grows with the area that the
    objects cover, where comparing every object with every cell would grow with the product of their numbers.
    """
    if not len(points):
        return
    first = (points - reach - 0.5).ceil().long().clamp(min=0)
    last = torch.minimum((points + reach - 0.5).floor().long(), first.new_tensor([width - 1, height - 1]))
    spans = (last - first + 1).clamp(min=0)
    counts = area(spans)
    starts = counts.cumsum(0) - counts
    group_ends = (starts // _PAIRS_AT_ONCE).unique_consecutive(return_counts=True)[1].cumsum(0).tolist()
    for begin, end in pairwise([0, *group_ends]):
        owners = begin + torch.repeat_interleave(counts[begin:end])
        places = torch.arange(len(owners), device=points.device) + starts[begin] - starts[owners]
        columns = spans[owners, 0]
        yield owners, first[owners] + torch.stack([places % columns, places // columns], 1)
