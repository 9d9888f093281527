"""Validation from parts of an image, for datasets with too few images to spare whole ones."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from crowsight.analysis.split import deal_frames
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import area, corners_of, intersection
from crowsight.tiling.blocks import Cell, cells_of, cut_block, from_blocks
from crowsight.tiling.resolution import find_rasters, resampled

if TYPE_CHECKING:
    from crowsight.images.georeference import Georeference

_ENOUGH_RASTERS = 10
_ENOUGH_CELLS = 20
_SMALLEST_CELL = 192
_OBJECTS_ACROSS_A_CELL = 4
_LEAST_SIDE = 16
_LARGEST_VAL_SIDE = 2048
_CELL_NAME = re.compile(r"(.+)#xywh=([\d.]+),([\d.]+),([\d.]+),([\d.]+)", re.DOTALL)


def needs_spatial_split(dataset: Dataset) -> bool:
    """Whether the dataset is one image, or a few rasters."""
    if len(dataset) == 1:
        return dataset.frames[0].origin is None and bool(dataset.sizes.all())
    return len(dataset) < _ENOUGH_RASTERS and len(find_rasters(dataset)) == len(dataset)


def hold_out_cells(dataset: Dataset, share: float, seed: int, max_side: int | None) -> tuple[Dataset, list[str]]:
    """Blocks in `train` and `val`, and the names of the cells held out. No block of one meets a block of the other."""
    places = dict.fromkeys(range(len(dataset))) | find_rasters(dataset)
    dataset = resampled(dataset, places, max_side)
    cells = _enough_cells(dataset, [cell for frame in places for cell in cells_of(dataset, frame, max_side)])
    is_val = _choose(dataset, cells, share, seed)
    held = [(cell, cell.window(dataset)) for cell, chosen in zip(cells, is_val, strict=True) if chosen]
    barred = {frame: [_seen_from(frame, *each, dataset, places) for each in held] for frame in places}

    free = ((cell, _avoiding(cell.window(dataset), barred[cell.frame])) for cell in compress(cells, ~is_val))
    train = [cut_block(dataset, cell, window) for cell, window in free if min(window[2:] - window[:2]) >= _LEAST_SIDE]
    if not train:
        raise _too_little(dataset)
    val = [cut_block(dataset, part, part.window(dataset)) for cell, _ in held for part in _val_parts(dataset, cell)]
    blocks = [(replace(f, split=split), boxes) for split, part in (("train", train), ("val", val)) for f, boxes in part]
    return from_blocks(dataset, blocks), [_name(dataset.frames[cell.frame], cell) for cell, _ in held]


def named_cells(names: Iterable[str]) -> dict[str, np.ndarray]:
    """From the names that `hold_out_cells` gave, each image's cells as `x1 y1 x2 y2` in its own pixels."""
    cells = defaultdict(list)
    for match in filter(None, map(_CELL_NAME.fullmatch, names)):
        x, y, width, height = map(float, match.groups()[1:])
        cells[match[1]].append([x, y, x + width, y + height])
    return {name: np.array(xyxy) for name, xyxy in cells.items()}


def _name(frame: Frame, cell: Cell) -> str:
    x1, y1, x2, y2 = cell.xyxy / np.tile(frame.zoom, 2)
    return f"{frame.file_name}#xywh={','.join(f'{round(value, 2):.10g}' for value in (x1, y1, x2 - x1, y2 - y1))}"


def _objects(dataset: Dataset, cell: Cell) -> np.ndarray:
    return cell.own[dataset.boxes.is_object[cell.own]]


def _enough_cells(dataset: Dataset, cells: list[Cell]) -> list[Cell]:
    """Halve the fullest cells, until a share can be picked from them or they would be too small to learn from."""
    large = np.quantile(dataset.boxes.sides[dataset.boxes.is_object].max(axis=1), 0.95)
    while (occupied := sum(len(_objects(dataset, cell)) > 0 for cell in cells)) < _ENOUGH_CELLS:
        smallest = max(_SMALLEST_CELL, _OBJECTS_ACROSS_A_CELL * large) if occupied > 1 else 2 * _LEAST_SIDE
        smallest /= 2 if occupied in (2, 3) else 1  # Rather small cells than half the objects held out.
        divisible = [cell for cell in cells if (cell.xyxy[2:] - cell.xyxy[:2]).max() >= 2 * smallest]
        fullest = max(divisible, key=lambda cell: len(_objects(dataset, cell)), default=None)
        if fullest is None or len(_objects(dataset, fullest)) < 2:
            break
        cells = [half for cell in cells for half in (cell.halves(dataset) if cell is fullest else [cell])]
    if occupied < 2:
        raise _too_little(dataset)
    return cells


def _choose(dataset: Dataset, cells: list[Cell], share: float, seed: int) -> np.ndarray:
    """Which cells go to validation: the share of those with objects, balanced by class, and of the empty ones."""
    objects = [_objects(dataset, cell) for cell in cells]
    occupied = np.array([len(rows) > 0 for rows in objects])
    labelled = ((dataset.frames[cell.frame], dataset.boxes[rows]) for cell, rows in zip(cells, objects, strict=True))
    is_val = np.zeros(len(cells), bool)
    is_val[occupied] = deal_frames(dataset.with_frames(labelled).select(np.flatnonzero(occupied)), share, seed)
    empty = np.random.default_rng(seed).permutation(np.flatnonzero(~occupied))
    is_val[empty[: round(share * len(empty))]] = True
    return is_val


def _val_parts(dataset: Dataset, cell: Cell) -> Iterable[Cell]:
    """Smaller blocks take less memory to validate on, and background skipping is checked only on enough of them."""
    return cell.divide(dataset, np.ceil((cell.xyxy[2:] - cell.xyxy[:2]) / _LARGEST_VAL_SIDE).astype(int))


def _seen_from(
    frame: int, cell: Cell, window: np.ndarray, dataset: Dataset, places: dict[int, "Georeference | None"]
) -> np.ndarray:
    """A cell's window in another frame's pixels: rasters may show the same ground."""
    source, target = places[cell.frame], places[frame]
    if frame == cell.frame:
        return window
    if source is None or target is None:
        return np.zeros(4, np.int64)
    corners = corners_of(window).reshape(4, 2) / dataset.frames[cell.frame].zoom
    corners = target.to_pixels(source.to_map(corners), source.crs) * dataset.frames[frame].zoom
    return np.rint(np.concatenate([corners.min(axis=0), corners.max(axis=0)]).clip(-1e9, 1e9)).astype(np.int64)


def _avoiding(window: np.ndarray, barred: Iterable[np.ndarray]) -> np.ndarray:
    """Trim a window off each barred one, on the side that costs least."""
    for other in barred:
        if intersection(window, other) > 0:
            trimmed = np.where(np.eye(4, dtype=bool), np.roll(other, 2), window)
            window = trimmed[area(trimmed).argmax()]
    return window


def _too_little(dataset: Dataset) -> CrowsightError:
    return CrowsightError(
        f"{dataset.source or 'The dataset'} has {len(dataset)} image(s), whose objects lie too close together to hold "
        "some out for validation. Label objects in several places, or add more images."
    )
