"""From marked cells to crops of a frame, packed side by side on one canvas, and back."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from crowsight.images.pixels import PAD_VALUE
from crowsight.inference.network import round_up

_CANVAS_STEP = 128
"""Canvases come in few sizes, because the runtime prepares its kernels anew for each."""


@dataclass(frozen=True)
class Regions:
    """One crop for each patch of touching cells. A patch is never split, so no seam crosses an object."""

    patches: np.ndarray
    """For each cell, the number of its patch from 1, or 0."""
    cell: int
    windows: np.ndarray
    """`x1 y1 x2 y2` in the frame, for each patch."""
    places: np.ndarray
    """`x y` on the canvas, for each patch."""
    canvas_size: tuple[int, int]

    @classmethod
    def around(cls, marked: np.ndarray, cell: int, margin: int, divisor: int) -> Self:
        """Crops keep their place on the detector's coarsest grid, so it sees each object as in the whole frame."""
        reach = np.ones((2 * -(-margin // cell) + 1,) * 2, np.uint8)
        _, patches, stats, _ = cv2.connectedComponentsWithStats(
            cv2.dilate(marked.view(np.uint8), reach), connectivity=4
        )
        first, sides = stats[1:, :2], stats[1:, 2:4]
        starts, ends = first * cell // divisor, -(-(first + sides) * cell // divisor)
        places, (width, height) = _pack(ends - starts, max(_CANVAS_STEP // divisor, 1))
        windows = np.hstack([starts, ends]) * divisor
        return cls(patches, cell, windows, places * divisor, (width * divisor, height * divisor))

    @property
    def pixels(self) -> int:
        return self.canvas_size[0] * self.canvas_size[1]

    def canvas(self, array: np.ndarray) -> np.ndarray:
        canvas = np.full((*self.canvas_size[::-1], array.shape[2]), PAD_VALUE, np.uint8)
        for (x1, y1, x2, y2), (left, top) in zip(self.windows.tolist(), self.places.tolist(), strict=True):
            crop = array[y1:y2, x1:x2]
            canvas[top : top + crop.shape[0], left : left + crop.shape[1]] = crop
        return canvas

    def to_frame(self, rows: np.ndarray) -> np.ndarray:
        """Move detections from the canvas to the frame. Crops may overlap, so each answers only for its own patch."""
        step = int(np.gcd.reduce(np.hstack([self.windows, self.places]), axis=None))
        owners = np.zeros((self.canvas_size[1] // step, self.canvas_size[0] // step), np.int64)
        sides = (self.windows[:, 2:] - self.windows[:, :2]) // step
        for index, (left, top, width, height) in enumerate(np.hstack([self.places // step, sides]).tolist()):
            owners[top : top + height, left : left + width] = index
        owner = _at_centres(owners, rows, step)
        shifts = (self.windows[:, :2] - self.places)[owner].astype(np.float32)
        rows = np.hstack([rows[:, :4] + np.tile(shifts, 2), rows[:, 4:]])
        return rows[_at_centres(self.patches, rows, self.cell) == owner + 1]


def _at_centres(cells: np.ndarray, rows: np.ndarray, side: int) -> np.ndarray:
    x, y = np.clip((rows[:, :2] + rows[:, 2:4]) / (2 * side), 0, np.array(cells.shape[::-1]) - 1).astype(int).T
    return cells[y, x]


def _pack(sides: np.ndarray, step: int) -> tuple[np.ndarray, tuple[int, int]]:
    """Drop rectangles, the tallest first, each to the lowest spot of a skyline. Returns their places and the size."""
    places = np.zeros_like(sides)
    if not len(sides):
        return places, (0, 0)
    width = round_up(max(int(sides[:, 0].max()), int(np.sqrt(sides.prod(axis=1).sum()) / 2)), 2 * step)
    skyline = np.zeros(width, np.int64)
    for index in np.lexsort((-sides[:, 0], -sides[:, 1])):
        across, down = sides[index]
        floors = np.lib.stride_tricks.sliding_window_view(skyline, across).max(axis=1)
        left = floors.argmin()
        places[index] = left, floors[left]
        skyline[left : left + across] = floors[left] + down
    return places, (width, round_up(int(skyline.max()), step))
