"""DOTA's own pre-split: every tile at a fixed stride, with oriented boxes cut to it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import corners_of, intersection
from crowsight.core.settings import flag_for, make_settings
from crowsight.tiling.plan import Plan, make_grid, resized_sides
from crowsight.tiling.settings import TilingSettings

_DEFAULTS = {"tile_size": 1024, "scale": 1.0, "min_visibility": 0.7}
_GAP = 200


def presplit_plan(dataset: Dataset, given: Mapping[str, Any], gap: int | None = None) -> Plan:
    """`given` may hold `tile_size`, `scale` and `min_visibility`. `gap` is the overlap in pixels."""
    for name in given.keys() - _DEFAULTS.keys():
        raise CrowsightError(
            f"{flag_for(name)} does not apply to --presplit, which takes --tile-size, --gap, --scale and "
            "--min-visibility. To run CroW on top, tile the pre-split folder."
        )
    values = {**_DEFAULTS, **given, "strategy": "tiles", "frame_scale": 0}
    size, gap = make_settings(TilingSettings, values).tile_size, _GAP if gap is None else gap
    if not 0 <= gap <= 0.9 * size:
        raise CrowsightError(f"--gap is {gap}; with tiles of {size} px it must be between 0 and {int(0.9 * size)}.")
    settings = make_settings(TilingSettings, values | {"overlap": gap / size})
    sides = resized_sides(dataset, settings)
    frames, windows = make_grid(sides, settings, dataset.source).windows(stride=size - gap)
    return Plan(dataset, settings, frames, sides[frames], windows, np.ones(len(frames), bool), len(frames))


def presplit_samples(plan: Plan) -> Iterator[tuple[Boxes, np.ndarray]]:
    """Tile by tile, the boxes and each one's sample."""
    for index in range(len(plan)):
        boxes = presplit_boxes(plan, index)
        yield boxes, np.full(len(boxes), index)


def presplit_boxes(plan: Plan, index: int) -> Boxes:
    """One tile's boxes and polygons. A piece with no more than `min_visibility` of its polygon is ignored."""
    frame, window = plan.frame_index[index], plan.windows[index]
    factors = plan.frame_sides[index] / plan.dataset.sizes[frame]
    boxes = plan.dataset.boxes_of(frame)
    boxes = boxes[intersection(boxes.xyxy * np.tile(factors, 2), window) > 0]
    corners = boxes.columns.get("polygon", corners_of(boxes.xyxy))
    polygons, visible = corners.reshape(-1, 4, 2) * factors - window[:2], np.ones(len(boxes))
    for row in np.flatnonzero(((polygons < 0) | (polygons > plan.sides[index])).any(axis=(1, 2))):
        piece = _clip_polygon(polygons[row], plan.sides[index])
        visible[row] = min(_area(piece) / max(_area(polygons[row]), 1e-9), 1)
        if visible[row]:
            polygons[row] = _as_quadrilateral(piece, polygons[row])
    too_little = (visible < 1) & (visible <= plan.settings.min_visibility + 1e-9) & (boxes.ignore != Ignore.CROWD)
    return boxes.replace(
        xyxy=np.hstack([polygons.min(axis=1), polygons.max(axis=1)]),
        ignore=np.where(too_little, Ignore.REGION, boxes.ignore),
        columns={"polygon": polygons.reshape(-1, 8).astype(np.float32)},
    )[visible > 0]


def _clip_polygon(polygon: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Sutherland and Hodgman's method: cut along each edge of the tile in turn."""
    for axis, edge, inward in ((0, 0, 1), (1, 0, 1), (0, sides[0], -1), (1, sides[1], -1)):
        depths, kept = (polygon[:, axis] - edge) * inward, []
        for corner, depth in enumerate(depths):
            if depth * depths[corner - 1] < 0:
                share = depth / (depth - depths[corner - 1])
                kept.append(polygon[corner] + share * (polygon[corner - 1] - polygon[corner]))
            if depth >= 0:
                kept.append(polygon[corner])
        polygon = np.reshape(kept, (-1, 2))
    return polygon.clip(0, sides)


def _as_quadrilateral(piece: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Shrink the shortest edges to points, and start where the whole did: DOTA's first corner marks the heading."""
    while len(piece) > 4:
        shortest = np.linalg.norm(piece - np.roll(piece, 1, axis=0), axis=1).argmin()
        piece[shortest - 1] = (piece[shortest - 1] + piece[shortest]) / 2
        piece = np.delete(piece, shortest, axis=0)
    piece = np.resize(piece, (4, 2))  # A triangle repeats its first corner.
    return min((np.roll(piece, turn, axis=0) for turn in range(4)), key=lambda turned: ((turned - whole) ** 2).sum())


def _area(polygon: np.ndarray) -> float:
    x, y = polygon.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
