"""Rasters as blocks of a few thousand pixels, which stand in for whole frames.

Cells divide a raster without overlap, and each object belongs to the cell of its centre. A block is a cell, grown until
it holds its objects whole. To any other block that sees it, an object is an ignore region.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import TYPE_CHECKING, Self

import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.geometry import OUTWARDS, area, clip, intersection
from crowsight.core.threads import map_ahead
from crowsight.images.blocks import block_window, seekable
from crowsight.images.header import is_windowed
from crowsight.tiling.resolution import find_rasters, resampled

if TYPE_CHECKING:
    from shapely import Geometry

_SIDE = 3072
_MOST_GROWTH = 1536
_LEAST_KEPT = 0.75
"""Of an object whose block was trimmed."""
_GLANCE = 64


@dataclass(frozen=True, eq=False)
class Cell:
    frame: int
    xyxy: np.ndarray
    own: np.ndarray
    """The rows of the dataset's boxes that belong to it."""

    def halves(self, dataset: Dataset) -> Iterator[Self]:
        """Across its longer side."""
        sides = self.xyxy[2:] - self.xyxy[:2]
        return self.divide(dataset, (2, 1) if sides[0] >= sides[1] else (1, 2))

    def divide(self, dataset: Dataset, counts: Iterable[int]) -> Iterator[Self]:
        """Into columns and rows. Each part shrinks to the labelled area, and is left out if it has none."""
        xs, ys = (np.linspace(self.xyxy[i], self.xyxy[i + 2], n + 1).round().astype(int) for i, n in enumerate(counts))
        x, y = dataset.boxes.xyxy[self.own].reshape(-1, 2, 2).mean(axis=1).T
        places = np.searchsorted(ys[1:-1], y, "right") * (len(xs) - 1) + np.searchsorted(xs[1:-1], x, "right")
        order = np.argsort(places, kind="stable")
        shares = np.split(self.own[order], np.searchsorted(places[order], np.arange(1, (len(xs) - 1) * (len(ys) - 1))))
        for own, ((top, bottom), (left, right)) in zip(shares, product(pairwise(ys), pairwise(xs)), strict=True):
            xyxy = np.array([left, top, right, bottom])
            if (part := _labelled_part(dataset.frames[self.frame], xyxy)) is not None:
                if part.area < 1 and not len(own):
                    continue
                xyxy = _outwards(np.array(part.bounds)) if part.area else xyxy
            yield type(self)(self.frame, xyxy, own)

    def window(self, dataset: Dataset) -> np.ndarray:
        """The cell, grown to hold its objects."""
        own = self.own[dataset.boxes.is_object[self.own]]
        corners = np.vstack([self.xyxy, dataset.boxes.xyxy[own]]).reshape(-1, 2)
        grown = np.concatenate([corners.min(axis=0), corners.max(axis=0)])
        grown = clip(grown, self.xyxy + OUTWARDS * _MOST_GROWTH)
        return _outwards(clip(grown, np.array([0, 0, *dataset.sizes[self.frame]])))


def as_blocks(dataset: Dataset, max_side: int | None = None) -> Dataset:
    """The dataset with its rasters in blocks of one ground resolution. Photos, and blocks, stay as they are."""
    if not (rasters := find_rasters(dataset)):
        return dataset
    dataset = resampled(dataset, rasters, max_side)
    blocks = []
    for index, labelled in enumerate(dataset):
        if index in rasters:
            blocks += [cut_block(dataset, cell, cell.window(dataset)) for cell in cells_of(dataset, index, max_side)]
        else:
            blocks.append(labelled)
    return from_blocks(dataset, blocks)


def cells_of(dataset: Dataset, frame: int, max_side: int | None) -> list[Cell]:
    whole = Cell(frame, np.array([0, 0, *dataset.sizes[frame]]), np.arange(*dataset.offsets[frame : frame + 2]))
    labelled = whole.divide(dataset, (1, 1))
    side = min(_SIDE, max_side or _SIDE)
    return [cell for part in labelled for cell in part.divide(dataset, -((part.xyxy[:2] - part.xyxy[2:]) // side))]


def cut_block(dataset: Dataset, cell: Cell, window: np.ndarray) -> tuple[Frame, Boxes]:
    """The block in a cell's window, or in what was left of that."""
    frame, boxes = dataset.frames[cell.frame], dataset.boxes_of(cell.frame)
    if window.tolist() == [0, 0, frame.width, frame.height] and len(cell.own) == len(boxes):
        return frame, boxes
    shown = intersection(boxes.xyxy, window)
    is_own = np.zeros(len(boxes), bool)
    is_own[cell.own - dataset.offsets[cell.frame]] = True
    is_own &= shown >= _LEAST_KEPT * intersection(boxes.xyxy, cell.window(dataset))
    boxes = boxes.replace(
        xyxy=clip(boxes.xyxy, window) - window[[0, 1, 0, 1]],
        ignore=np.where(boxes.is_object & ~is_own, Ignore.REGION, boxes.ignore),
        columns={name: values for name, values in boxes.columns.items() if values.ndim == 1 and name != "area"},
    )[is_own | (shown > 0)]
    (left, top), (width, height) = window[:2].tolist(), (window[2:] - window[:2]).tolist()
    if (part := _labelled_part(frame, window)) is not None:
        from shapely.affinity import translate

        part = None if part.area >= area(window) - 1e-3 else translate(part, -left, -top)
    return replace(frame, origin=(left, top), width=width, height=height, labelled_area=part), boxes


def from_blocks(dataset: Dataset, blocks: list[tuple[Frame, Boxes]]) -> Dataset:
    """The dataset with these frames, less the blocks that are wholly nodata."""
    is_blank = map_ahead(lambda block: not block[1].is_object.any() and _is_blank(block[0]), blocks)
    return dataset.with_frames(block for block, blank in zip(blocks, is_blank, strict=True) if not blank)


def _is_blank(block: Frame) -> bool:
    if block.origin is None or block.path is None or not is_windowed(block.path):
        return False
    from crowsight.images.raster import open_raster

    with open_raster(block.path) as raster:
        if not raster.may_hide:
            return False
    left, top, right, bottom = window = block_window(block)
    corner = left, top, min(left + _GLANCE, right), min(top + _GLANCE, bottom)
    with open_raster(seekable(block.path)) as raster:
        return all(raster.values(part, block.zoom).is_blank for part in (corner, window))


def _labelled_part(frame: Frame, xyxy: np.ndarray) -> "Geometry | None":
    if frame.labelled_area is None:
        return None
    from shapely import box

    return (frame.labelled_area & box(*xyxy)).buffer(0)


def _outwards(xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([np.floor(xyxy[:2] + 1e-3), np.ceil(xyxy[2:] - 1e-3)]).astype(np.int64)
