"""The output grids: which objects each one finds, and how a cell's four numbers become a box."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Level(NamedTuple):
    stride: int
    """Pixels between cells."""
    split: int
    """Cells along each side of one feature. Splitting gives a fine grid without the cost of fine features."""
    unit: float
    """The distance from a cell's centre to each side of its box when the network says 0."""
    longest: float
    """Objects with a longer side belong to the next level, if there is one."""


LEVELS = (Level(4, 2, 8, 64), Level(16, 1, 32, 160), Level(64, 1, 128, 400), Level(128, 1, 320, math.inf))
FEWEST_LEVELS = 2
OVERLAP = 1.25
"""Within this factor of a limit an object is taught to both levels, so that neither has to guess its exact size."""


def levels_needed(object_sides: np.ndarray | None) -> int:
    """The coarse levels cost training time, so a network has them only if its objects call for them."""
    if object_sides is None or not len(object_sides):
        return len(LEVELS)
    longest = float(object_sides.max())
    return max(1 + sum(longest > level.longest * OVERLAP for level in LEVELS), FEWEST_LEVELS)


def to_boxes(offsets: Tensor, centres: Tensor, unit: Tensor | float) -> Tensor:
    """Boxes (n, 4) from the network's offsets (n, 4) at cell centres (n, 2).

    Distances are linear and may be negative, so a cell just outside a 4 px object can still describe it.
    """
    distances = (offsets.float() + 1) * unit
    return torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], dim=1)
