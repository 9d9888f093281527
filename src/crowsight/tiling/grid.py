"""Where tiles lie: one in each corner, and evenly spaced ones between."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import expand_ranges


def parse_grid(text: str) -> tuple[int, int]:
    """Columns and rows from text such as `5x3`."""
    match = re.fullmatch(r"([1-9]\d{0,2})[x×]([1-9]\d{0,2})", text.strip().lower())
    if not match:
        raise CrowsightError(f"--grid is {text!r}; expected columns x rows from 1 to 999, such as 5x3.")
    return int(match[1]), int(match[2])


@dataclass(frozen=True)
class Grid:
    """The tiles of many frames, numbered frame by frame and row by row. Each field has shape (frames, 2): x, y."""

    frame_sides: np.ndarray
    tile_sides: np.ndarray
    counts: np.ndarray

    @classmethod
    def of_size(cls, frame_sides: np.ndarray, tile_size: int, overlap: float) -> Self:
        """CroW's pattern: the fewest tiles that overlap by at least `overlap`. A small frame is its own tile."""
        tile_sides = np.minimum(frame_sides, tile_size)
        gaps = np.ceil((frame_sides - tile_sides) / (tile_size * (1 - overlap)) - 1e-9)
        return cls(frame_sides, tile_sides, gaps.astype(np.int64) + 1)

    @classmethod
    def of_count(cls, frame_sides: np.ndarray, columns_and_rows: tuple[int, int], overlap: float) -> Self:
        """Unel's pattern: a fixed number of tiles, as large as it takes to overlap."""
        counts = np.minimum(columns_and_rows, frame_sides)
        return cls(frame_sides, np.ceil(frame_sides / (counts - (counts - 1) * overlap)).astype(np.int64), counts)

    def __len__(self) -> int:
        return int(self.counts.prod(axis=1).sum())

    def windows(self, stride: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each tile's frame, and its `x1 y1 x2 y2`. With `stride`, tiles step by it and the last shifts back."""
        frames, place = expand_ranges(np.zeros(len(self.counts), np.int64), self.counts.prod(axis=1))
        row, column = np.divmod(place, self.counts[frames, 0])
        spare, gaps = (self.frame_sides - self.tile_sides)[frames], np.maximum(self.counts - 1, 1)[frames]
        steps = np.stack([column, row], axis=1)
        origins = np.minimum(steps * stride, spare) if stride else np.rint(steps * spare / gaps).astype(np.int64)
        return frames, np.hstack([origins, origins + self.tile_sides[frames]])

    def touching(self, xyxy: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a box and a tile of its frame: all that overlap, and a few that miss by under a pixel."""
        steps = np.maximum((self.frame_sides - self.tile_sides) / np.maximum(self.counts - 1, 1), 1e-6)[frames]
        counts = self.counts[frames]
        first = np.clip(np.ceil((xyxy[:, :2] - self.tile_sides[frames] - 0.5) / steps), 0, counts).astype(np.int64)
        last = np.clip(np.floor((xyxy[:, 2:] + 0.5) / steps), -1, counts - 1).astype(np.int64)
        spans = np.maximum(last - first + 1, 0)
        per_frame = self.counts.prod(axis=1)
        corner = (np.cumsum(per_frame) - per_frame)[frames] + first[:, 1] * counts[:, 0] + first[:, 0]
        boxes, place = expand_ranges(np.zeros(len(xyxy), np.int64), spans[:, 0] * spans[:, 1])
        row, column = np.divmod(place, spans[boxes, 0])
        return boxes, corner[boxes] + row * counts[boxes, 0] + column
