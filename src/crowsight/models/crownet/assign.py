"""Which cells answer for which object.

Each object looks only at the 3 x 3 cells round its centre, so time and memory grow with the number of objects and
not with objects times cells. Cells are numbered as in an image's maps, flattened and joined level after level.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from crowsight.models.crownet.levels import OVERLAP, Level
from crowsight.models.detector import Targets

_NEIGHBOURS = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]


class Positives(NamedTuple):
    cells: Tensor  # (n,) index into the cells of the whole batch; no cell comes twice
    objects: Tensor  # (n,) index into the targets
    centres: Tensor  # (n, 2) of the cells, in pixels
    units: Tensor  # (n, 1)


def assign(maps: Sequence[Tensor], levels: Sequence[Level], targets: Targets) -> Positives:
    boxes = targets.boxes.float()
    middles, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    objects, level = _levels_of(sides.amax(dim=1), levels)

    counts = [math.prod(each.shape[1:4]) for each in maps]
    table = [
        (each.stride, each.split, maps[i].shape[2], maps[i].shape[1], sum(counts[:i])) for i, each in enumerate(levels)
    ]
    stride, split, extent, first = targets.images.new_tensor(table)[level, None].split([1, 1, 2, 1], dim=2)
    middles, sides = middles[objects, None], sides[objects, None]

    places = (middles / stride).floor().long() + stride.new_tensor(_NEIGHBOURS)  # (pairs, 9, 2)
    centres = (places + 0.5) * stride
    # Inside the object's ellipse, widened to a cell so that the smallest object still has some.
    distances = ((centres - middles) / torch.maximum(sides / 2, stride)).square().sum(dim=2)
    near = (distances <= 1) & ((places >= 0) & (places < extent * split)).all(dim=2)

    feature, part = places // split, places % split
    cells = (feature[..., 1:] * extent[..., :1] + feature[..., :1]) * split**2 + part[..., 1:] * split + part[..., :1]
    cells = (cells + first)[..., 0] + targets.images[objects, None] * sum(counts)

    pair, neighbour = near.nonzero(as_tuple=True)
    winners = _nearest_of_each_cell(cells[pair, neighbour], distances[pair, neighbour])
    pair, neighbour = pair[winners], neighbour[winners]
    units = boxes.new_tensor([each.unit for each in levels])[level[pair], None]
    return Positives(cells[pair, neighbour], objects[pair], centres[pair, neighbour], units)


def _levels_of(longest: Tensor, levels: Sequence[Level]) -> tuple[Tensor, ...]:
    """Pairs of an object and a level that should find it."""
    limits = [level.longest for level in levels[:-1]]
    lower, upper = longest.new_tensor([0, *limits]) / OVERLAP, longest.new_tensor([*limits, math.inf]) * OVERLAP
    return ((longest[:, None] >= lower) & (longest[:, None] < upper)).nonzero(as_tuple=True)


def _nearest_of_each_cell(cells: Tensor, distances: Tensor) -> Tensor:
    """Where objects compete for a cell, the index of the claim that wins."""
    order = (cells + distances.double() / 2).argsort(stable=True)
    return order[cells[order].diff(prepend=cells.new_full((1,), -1)) != 0]
