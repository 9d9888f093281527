"""A cheap look at a frame, to find the parts that the detector needs to see."""

import cv2
import numpy as np

from crowsight.inference.fast_path import Gate
from crowsight.inference.network import padded_batch
from crowsight.inference.regions import Regions
from crowsight.inference.runtime import Runner

LEAST_PIXELS = 1_000_000
"""On a smaller frame, margins would use up the saving."""
MOST_KEPT = 0.7
"""A frame that keeps a larger share of its pixels takes the single pass."""


def shrink_frame(array: np.ndarray, shrink: int, cell: int) -> np.ndarray:
    """The gate's input: whole cells, each `cell / shrink` pixels wide."""
    height, width = (max(side // shrink, 1) for side in array.shape[:2])
    # Bilinear sampling reads only the middle of each block, in a fifth of the time that averaging takes.
    small = cv2.resize(array[: height * shrink, : width * shrink], (width, height), interpolation=cv2.INTER_LINEAR)
    return padded_batch([np.atleast_3d(small)], cell // shrink)[0]


class Skipper:
    def __init__(self, gate: Gate) -> None:
        self.gate, self._run = gate, Runner(gate.graph)

    def logits(self, array: np.ndarray) -> np.ndarray:
        """One for each cell of the frame."""
        return self._run(shrink_frame(array, self.gate.shrink, self.gate.cell)[None])[0][0, 0]

    def regions(self, array: np.ndarray, divisor: int) -> Regions | None:
        """Where to look, or None if the single pass is the better way through this frame."""
        pixels = array.shape[0] * array.shape[1]
        if pixels < LEAST_PIXELS:
            return None
        return worthwhile_regions(self.logits(array), self.gate, divisor)


def worthwhile_regions(logits: np.ndarray, gate: Gate, divisor: int) -> Regions | None:
    marked = logits >= gate.threshold
    if marked.mean() > MOST_KEPT:
        return None
    regions = Regions.around(marked, gate.cell, gate.margin, divisor)
    return regions if regions.pixels <= MOST_KEPT * marked.size * gate.cell**2 else None
