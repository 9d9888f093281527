"""CroW's Algorithm 1: the tiles that hold objects, and every whole frame. A plan is arrays, not files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.card import Bands
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import clip
from crowsight.core.settings import make_settings
from crowsight.formats.in_memory import completed
from crowsight.formats.load import load_dataset
from crowsight.images.pixels import Pixels, resize
from crowsight.images.read import RGB, read_frame
from crowsight.tiling.blocks import as_blocks
from crowsight.tiling.cut import cut_boxes, is_labelled, scale_boxes
from crowsight.tiling.grid import Grid, parse_grid
from crowsight.tiling.settings import TilingSettings

MAX_TILES = 200_000_000
_BOXES_AT_ONCE = 50_000


class Sample(NamedTuple):
    pixels: np.ndarray
    """uint8, shape (height, width, channels)."""
    boxes: Boxes
    """In the sample's own coordinates. Only those with `is_object` are labels; the rest are ignore regions."""


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Sequence[Sample]):
    """Training samples, each a window of a resized frame. Tiles come first, frame by frame; then whole frames."""

    dataset: Dataset
    settings: TilingSettings
    frame_index: np.ndarray
    frame_sides: np.ndarray
    """Width and height of the resized frame that each sample is cut from."""
    windows: np.ndarray
    """`x1 y1 x2 y2` in that resized frame."""
    is_tile: np.ndarray
    grid_size: int
    """How many tiles there were before the empty ones were dropped."""
    bands: Bands = RGB

    def __len__(self) -> int:
        return len(self.frame_index)

    def __getitem__(self, index: int) -> Sample:  # type: ignore[override]
        x1, y1, x2, y2 = self.windows[index]
        frame = _resized_frame(self, int(self.frame_index[index]), *self.frame_sides[index].tolist())
        return Sample(frame.array[y1:y2, x1:x2].copy(), self.boxes_of(index))

    def __repr__(self) -> str:
        return f"Plan({self.is_tile.sum()} of {self.grid_size} tiles, {(~self.is_tile).sum()} whole frames)"

    @property
    def sides(self) -> np.ndarray:
        """Each sample's width and height."""
        return self.windows[:, 2:] - self.windows[:, :2]

    def frame_boxes(self, index: int) -> Boxes:
        """All boxes of the resized frame that a sample is cut from."""
        frame = self.frame_index[index]
        boxes = self.dataset.boxes_of(frame)
        return boxes.replace(xyxy=scale_boxes(boxes.xyxy, self.dataset.sizes[frame], self.frame_sides[index]))

    def boxes_of(self, index: int) -> Boxes:
        """One sample's boxes, without decoding its pixels."""
        return cut_boxes(self.frame_boxes(index), self.windows[index], self.settings.min_visibility)


@lru_cache(maxsize=2)
def _resized_frame(plan: Plan, frame: int, width: int, height: int) -> Pixels:
    return resize(read_frame(plan.dataset.frames[frame], plan.bands), width, height)


def crow(data: Dataset | str | Path, **settings: Any) -> Plan:
    """Plan CroW's training set. Takes the fields of `TilingSettings`. Decodes no pixels, except a raster's mask."""
    tiling = make_settings(TilingSettings, settings)
    dataset = completed(data if isinstance(data, Dataset) else load_dataset(data))
    return make_plan(as_blocks(dataset, tiling.max_side), tiling)


def make_plan(dataset: Dataset, settings: TilingSettings, bands: Bands = RGB, seed: int = 0) -> Plan:
    sides = resized_sides(dataset, settings)
    frames, windows, grid_size = np.zeros(0, np.int64), np.zeros((0, 4), np.int64), 0
    if settings.strategy != "frames":
        grid = make_grid(sides, settings, dataset.source)
        (frames, windows), grid_size = grid.windows(), len(grid)
        if settings.strategy == "crow":
            kept = heaviest_objects(dataset, grid, settings.min_visibility, np.ones(len(dataset.names), bool))
            frames, windows = frames[kept], windows[kept]
        elif settings.strategy == "random-crop":
            origins = np.random.default_rng(seed).integers(0, (sides - grid.tile_sides)[frames], endpoint=True)
            windows = np.hstack([origins, origins + grid.tile_sides[frames]])

    frame_scale = {"frames": 1, "random-crop": 0}.get(settings.strategy, settings.frame_scale)
    whole = np.arange(len(dataset) if frame_scale else 0)
    whole_sides = _scaled(sides[whole], frame_scale)
    return Plan(
        dataset,
        settings,
        frame_index=np.concatenate([frames, whole]),
        frame_sides=np.vstack([sides[frames], whole_sides]),
        windows=np.vstack([windows, np.hstack([0 * whole_sides, whole_sides])]),
        is_tile=np.arange(len(frames) + len(whole)) < len(frames),
        grid_size=grid_size,
        bands=bands,
    )


def resized_sides(dataset: Dataset, settings: TilingSettings) -> np.ndarray:
    """Each frame's width and height at the scale that tiles are cut from."""
    unknown = np.flatnonzero((dataset.sizes <= 0).any(axis=1))
    if len(unknown):
        raise CrowsightError(
            f"The size of {dataset.frames[unknown[0]].file_name} is unknown: the labels do not give it and the image "
            f"was not found. Tiling needs the size of every frame ({len(unknown)} lack it)."
        )
    rule = settings.resize
    return _scaled(dataset.sizes, np.array([rule.factor(*size) for size in dataset.sizes.tolist()])[:, None])


def make_grid(sides: np.ndarray, settings: TilingSettings, source: Path | None = None) -> Grid:
    if settings.grid:
        grid = Grid.of_count(sides, parse_grid(settings.grid), settings.overlap)
    else:
        grid = Grid.of_size(sides, settings.tile_size, settings.overlap)
    if (count := grid.counts.prod(axis=1, dtype=float).sum()) > MAX_TILES:
        raise CrowsightError(
            f"{source or 'The dataset'} would give {count:,.0f} tiles; the limit is {MAX_TILES:,}. "
            "Check the image sizes, or raise --tile-size, or lower --overlap."
        )
    return grid


def _scaled(sides: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
    return np.maximum(np.rint(sides * factor), 1).astype(np.int64)


def heaviest_objects(dataset: Dataset, grid: Grid, min_visibility: float, class_weights: np.ndarray) -> np.ndarray:
    """For each tile of the grid, the largest weight among its labelled objects; 0 if it is empty."""
    windows, heaviest = grid.windows()[1], np.zeros(len(grid), class_weights.dtype)
    objects = np.flatnonzero(dataset.boxes.is_object)
    for start in range(0, len(objects), _BOXES_AT_ONCE):
        rows = objects[start : start + _BOXES_AT_ONCE]
        frames = dataset.frame_index[rows]
        xyxy = scale_boxes(dataset.boxes.xyxy[rows], dataset.sizes[frames], grid.frame_sides[frames]).astype(np.float32)
        boxes, tiles = grid.touching(xyxy, frames)
        labelled = is_labelled(xyxy[boxes], clip(xyxy[boxes], windows[tiles]), min_visibility)
        np.maximum.at(heaviest, tiles[labelled], class_weights[dataset.boxes.labels[rows[boxes[labelled]]]])
    return heaviest
