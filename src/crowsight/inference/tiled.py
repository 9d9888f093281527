"""Tiled inference around any detector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.errors import CrowsightError
from crowsight.images.pixels import Pixels, resize, scaled_size
from crowsight.images.read import ImageSource, read_image
from crowsight.tiling.grid import Grid, parse_grid
from crowsight.tiling.merge import merge_tiles
from crowsight.tiling.settings import TilingSettings

Detect = Callable[[list[np.ndarray]], Sequence[Any]]
"""Takes images of one size. Returns for each its `Boxes`, or an array with rows `x1 y1 x2 y2 score label`."""


def detect_tiled(
    image: ImageSource,
    detect: Detect,
    *,
    tile_size: int = TilingSettings.tile_size,
    overlap: float = TilingSettings.overlap,
    grid: str | None = None,
    full_frame: bool = True,
    batch_size: int = 8,
    min_score: float = 0,
) -> Boxes:
    """Run `detect` on overlapping tiles, `batch_size` at a time, and merge what it finds into one box an object.

    Tiles have a side of `tile_size`, or are as large as a `grid` such as "5x3" needs. With `full_frame`, the whole
    image is also shown, shrunk to a tile, for objects too large for the overlap. `min_score` only filters the
    merged result, so let `detect` keep low scores.
    """
    TilingSettings(tile_size=tile_size, overlap=overlap, grid=grid)  # Refuses values out of range.
    if batch_size < 1:
        raise CrowsightError(f"batch_size is {batch_size}; it must be at least 1.")
    array = image if isinstance(image, np.ndarray) else read_image(image).array
    height, width = array.shape[:2]
    sides = np.array([[width, height]])
    layout = Grid.of_count(sides, parse_grid(grid), overlap) if grid else Grid.of_size(sides, tile_size, overlap)
    windows = layout.windows()[1]
    found: list[Boxes] = []
    for first in range(0, len(windows), batch_size):
        found += _run(detect, [array[y1:y2, x1:x2] for x1, y1, x2, y2 in windows[first : first + batch_size]])
    overview = _overview(array, detect, layout.tile_sides[0], overlap) if full_frame and len(windows) > 1 else None
    merged = merge_tiles(found, windows, (width, height), overview)
    return merged[merged.scores >= min_score]


def _overview(array: np.ndarray, detect: Detect, tile_sides: np.ndarray, overlap: float) -> Boxes:
    height, width = array.shape[:2]
    size = scaled_size(width, height, tile_sides.max() / max(width, height))
    shrunk = resize(Pixels(np.atleast_3d(array)), *size).array
    (boxes,) = _run(detect, [shrunk.reshape(*shrunk.shape[:2], *array.shape[2:])])
    boxes = boxes.replace(xyxy=boxes.xyxy * np.tile(np.divide((width, height), size), 2))
    # Some tile has seen anything smaller than the overlap whole, and in full detail.
    return boxes[(boxes.sides > tile_sides * overlap).any(axis=1)]


def _run(detect: Detect, images: list[np.ndarray]) -> list[Boxes]:
    results = detect(images)
    if isinstance(results, Boxes) or len(results) != len(images):
        raise CrowsightError(f"The detector got a list of {len(images)} images, and must return one result for each.")
    return [_as_boxes(result) for result in results]


def _as_boxes(result: Any) -> Boxes:
    if not isinstance(result, Boxes):
        rows = np.asarray(result, np.float32)
        if rows.size and rows.shape[1:] != (6,):
            raise CrowsightError(f"The detector must return rows of x1 y1 x2 y2 score label; found shape {rows.shape}.")
        rows = rows.reshape(-1, 6)
        result = Boxes(rows[:, :4], rows[:, 5], rows[:, 4])
    if not np.isfinite(result.xyxy).all():
        raise CrowsightError("The detector returned a box with NaN or infinite coordinates.")
    return result
