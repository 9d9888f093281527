"""A cheap look at a frame, to find the parts that the detector needs to see."""

import numpy as np

from crowsight.images.pixels import Pixels, resize
from crowsight.inference.fast_path import Gate
from crowsight.inference.network import padded_batch
from crowsight.inference.regions import Regions
from crowsight.inference.runtime import Runner

LEAST_PIXELS = 1_000_000
"""On a smaller frame, margins would use up the saving."""
_MOST_KEPT = 0.7
"""A frame that keeps a larger share of its pixels takes the single pass."""


class Skipper:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._run = gate, Runner(gate.graph, specialise=True)

    def scores(self, array: np.ndarray, lanes: int = 1) -> np.ndarray:
        """One for each cell of the frame."""
        return self._run(shrink_frame(array, self._gate.shrink, self._gate.cell)[None], lanes=lanes)[0][0]

    def regions(self, array: np.ndarray, divisor: int, lanes: int = 1) -> Regions | None:
        """Where to look, or None if the single pass is the better way through this frame."""
        if array.shape[0] * array.shape[1] < least_pixels(self._gate.shrink):
            return None
        return worthwhile_regions(self.scores(array, lanes), self._gate, divisor)


def least_pixels(shrink: int) -> int:
    """The smallest frame that a gate looks at. One that only halves a frame costs four times as much."""
    return 4 * LEAST_PIXELS if shrink <= 2 else LEAST_PIXELS


def shrink_frame(array: np.ndarray, shrink: int, cell: int, least_side: int = 0) -> np.ndarray:
    """The gate's input: whole cells, each `cell / shrink` pixels wide."""
    height, width = (max(side // shrink, 1) for side in array.shape[:2])
    # Reading only the middle of each block takes a sixth of the time of averaging it.
    small = resize(Pixels(array[: height * shrink, : width * shrink]), width, height, average=False).array
    return padded_batch([small], cell // shrink, least_side)[0]


def worthwhile_regions(scores: np.ndarray, gate: Gate, divisor: int) -> Regions | None:
    return Regions.around(scores > gate.threshold, gate.cell, divisor, _MOST_KEPT * scores.size * gate.cell**2)
