"""From marked cells to crops of a frame, packed side by side on one canvas, and back."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from crowsight.core.geometry import OUTWARDS, area, centres_of, round_up
from crowsight.images.pixels import PAD_VALUE
from crowsight.tiling.overlaps import Overlaps

_CANVAS_STEP = 128
"""Canvases come in few sizes, because the runtime prepares its kernels anew for each."""
_USUAL_WASTE = 1.25
"""Rectangles cover at least this much more than the cells that they must; it spares dense frames the planning."""


@dataclass(frozen=True)
class Regions:
    """One crop for each patch of marked cells, with a margin of one cell. No patch is split, so no seam shows.

    Everything is measured in blocks of the detector's size divisor, so that it sees a crop on the same grid as it
    would see the whole frame.
    """

    block: int
    crops: list[tuple[int, int, int, int]]
    """Left, top, width and height in the frame."""
    places: list[tuple[int, int]]
    """Left and top on the canvas."""
    canvas_size: tuple[int, int]
    owners: np.ndarray
    """For each block of the frame, the crop that answers for it, or -1: crops may overlap."""

    @classmethod
    def around(cls, marked: np.ndarray, cell: int, block: int, most_pixels: float) -> Self | None:
        """None if the canvas would have more than `most_pixels`."""
        marked, margin = _in_blocks(marked.view(np.uint8), cell, block), -(-cell // block)
        needed = cv2.dilate(marked, np.ones((2 * margin + 1,) * 2, np.uint8))
        if cv2.countNonZero(needed) * block**2 * _USUAL_WASTE > most_pixels:
            return None
        corners, sides = np.hsplit(cv2.connectedComponentsWithStats(marked)[2][1:, :4], 2)
        cores = _joined(np.hstack([corners, corners + sides]), margin)
        windows = cores + margin * OUTWARDS  # Also past the frame, whose edge the detector must see as one.
        owners = np.full(marked.shape, -1)
        for inset in range(margin + 1):  # The crop that shows a block furthest from its own edge answers for it.
            for index, (x1, y1, x2, y2) in enumerate(np.maximum(cores + (margin - inset) * OUTWARDS, 0).tolist()):
                owners[y1:y2, x1:x2] = index
        crops = [(x1, y1, x2 - x1, y2 - y1) for x1, y1, x2, y2 in windows.tolist()]
        places, size = _pack([crop[2:] for crop in crops], max(_CANVAS_STEP // block, 1))
        regions = cls(block, crops, places, size, owners)
        return regions if regions.pixels <= most_pixels else None

    @property
    def pixels(self) -> int:
        return self.canvas_size[0] * self.canvas_size[1] * self.block**2

    def canvas(self, array: np.ndarray) -> np.ndarray:
        block, (width, height) = self.block, self.canvas_size
        canvas = np.full((height * block, width * block, array.shape[2]), PAD_VALUE, np.uint8)
        for (x, y, width, height), (left, top) in zip(self.crops, self.places, strict=True):
            crop = array[max(y, 0) * block : (y + height) * block, max(x, 0) * block : (x + width) * block]
            canvas[(top - min(y, 0)) * block :, (left - min(x, 0)) * block :][: crop.shape[0], : crop.shape[1]] = crop
        return canvas

    def to_frame(self, rows: np.ndarray) -> np.ndarray:
        """Move detections from the canvas to the frame, keeping those that their crop answers for."""
        shown = np.full(self.canvas_size[::-1], -1)
        for index, ((_, _, width, height), (left, top)) in enumerate(zip(self.crops, self.places, strict=True)):
            shown[top : top + height, left : left + width] = index
        crop = cells_at_centres(shown, rows, self.block)
        shifts = (np.array(self.crops)[:, :2] - self.places) * self.block
        rows = np.hstack([rows[:, :4] + np.tile(shifts, 2).astype(np.float32)[crop], rows[:, 4:]])
        return rows[(crop >= 0) & (cells_at_centres(self.owners, rows, self.block) == crop)]


def cells_at_centres(cells: np.ndarray, xyxy: np.ndarray, side: int) -> np.ndarray:
    """The value of the cell under each box's centre."""
    x, y = np.clip(centres_of(xyxy) / side, 0, np.array(cells.shape[::-1]) - 1).astype(int).T
    return cells[y, x]


def _in_blocks(cells: np.ndarray, cell: int, block: int) -> np.ndarray:
    """Which blocks touch a set cell."""
    for axis in (0, 1):
        common = np.gcd(cell, block)
        fine = cells.repeat(cell // common, axis)
        cells = np.maximum.reduceat(fine, np.arange(0, fine.shape[axis], block // common), axis)
    return cells


def _joined(cores: np.ndarray, margin: int) -> np.ndarray:
    """Join neighbours, each with its best partner, for as long as one crop is no larger than two."""
    while len(cores) > 1:
        windows = cores + margin * OUTWARDS
        a, b = Overlaps(windows + OUTWARDS, np.zeros(len(cores), int)).pairs()
        hulls = np.maximum(cores[a] * OUTWARDS, cores[b] * OUTWARDS) * OUTWARDS
        savings = area(windows[a]) + area(windows[b]) - area(hulls + margin * OUTWARDS)
        taken, chosen = np.zeros(len(cores), bool), []
        for pair in np.argsort(-savings, kind="stable")[: np.count_nonzero(savings >= 0)].tolist():
            if not (taken[a[pair]] or taken[b[pair]]):
                taken[a[pair]] = taken[b[pair]] = True
                chosen.append(pair)
        if not chosen:
            break
        cores = np.vstack([cores[~taken], hulls[chosen]])
    return cores


def _pack(sides: list[tuple[int, int]], step: int) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """Drop rectangles, the tallest first, each to the lowest spot of a skyline. Returns their places and the size."""
    if not sides:
        return [], (0, 0)
    width = round_up(max(*(across for across, _ in sides), int(np.sqrt(np.prod(sides, axis=1).sum()) / 2)), step)
    places, skyline = [(0, 0)] * len(sides), np.zeros((1, width), np.float32)
    for index in sorted(range(len(sides)), key=lambda index: sides[index][::-1], reverse=True):
        across, down = sides[index]
        floors = cv2.dilate(skyline, np.ones((1, across), np.uint8), anchor=(0, 0))[0, : width - across + 1]
        left = int(floors.argmin())
        places[index] = left, int(floors[left])
        skyline[0, left : left + across] = floors[left] + down
    return places, (width, round_up(int(skyline.max()), step))
