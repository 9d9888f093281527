"""A cheap look at a frame, to find the parts that the detector needs to see."""

import cv2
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
_SPOTS, _SPOT_CELLS = 4, 5
"""Along each side of the frame, and of a spot."""
_LEAST_FRAME_PER_SPOTS = 8
_BUSIEST = 0.42
"""Of the spots' cells. Crops cover about half as much again, and then save no more than they and the gate cost."""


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
        if is_busy(self.spot_scores(array, lanes), self._gate):
            return None
        return worthwhile_regions(self.scores(array, lanes), self._gate, divisor)

    def spot_scores(self, array: np.ndarray, lanes: int = 1) -> np.ndarray | None:
        """Of a few spots, to spare a busy frame most of the gate's time. None if they would be much of the frame."""
        shrink, cell = self._gate.shrink, self._gate.cell
        side, (height, width) = _SPOT_CELLS * cell, array.shape[:2]
        if min(height, width) < side or height * width < _LEAST_FRAME_PER_SPOTS * (_SPOTS * side) ** 2:
            return None
        tops, lefts = ((np.arange(0.5, _SPOTS) / _SPOTS * (whole - side)).astype(int) for whole in (height, width))
        spots = [shrink_frame(array[y : y + side, x : x + side], shrink, cell) for y in tops for x in lefts]
        return self._run(np.stack(spots), lanes=lanes)[0]


def is_busy(spot_scores: np.ndarray | None, gate: Gate) -> bool:
    """Whether so many cells lie on or beside a mark that the frame takes the single pass."""
    if spot_scores is None:
        return False
    marked = (spot_scores > gate.threshold).transpose(1, 2, 0).astype(np.uint8)
    return bool(cv2.dilate(marked, np.ones((3, 3), np.uint8)).mean() > _BUSIEST)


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
