"""Tiles beyond CroW's grid, for what it shows only in shrunken frames: large objects, and misleading background."""

from dataclasses import replace

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.geometry import centres_of, intersection
from crowsight.tiling.plan import Plan, resized_sides

_ALARM_SCORE = 0.15
_TILE_PER_OBJECT = 1.25
_LARGEST_TILE = 2560


def large_object_tiles(plan: Plan) -> list[list[int]]:
    """A tile of twice, four times or more the usual side round each object that the usual tiles would cut."""
    objects, usual = plan.dataset.select_boxes(plan.dataset.boxes.is_object), plan.settings.tile_size
    scales = (resized_sides(objects, plan.settings) / objects.sizes)[objects.frame_index]
    needed = _TILE_PER_OBJECT * (objects.boxes.sides * scales).max(axis=1)
    large = needed > usual
    sizes = np.minimum(usual * 2 ** np.ceil(np.log2(needed[large] / usual)), _LARGEST_TILE).astype(np.int64)
    return _tiles_round(plan, objects.frame_index[large], objects.boxes.xyxy[large], sizes)


def false_alarm_tiles(plan: Plan, frames: np.ndarray, found: Dataset, most: int) -> list[list[int]]:
    """A tile round each of the strongest detections that touch no label. `found` holds the plan's `frames`."""
    is_alarm = found.boxes.scores >= _ALARM_SCORE
    labelled = [plan.dataset.boxes_of(frame).xyxy for frame in frames]
    for row in np.flatnonzero(is_alarm):
        is_alarm[row] = not intersection(found.boxes.xyxy[row], labelled[found.frame_index[row]]).any()
    rows = np.flatnonzero(is_alarm)
    rows = rows[np.argsort(-found.boxes.scores[rows], kind="stable")]
    sizes = np.full(len(rows), plan.settings.tile_size)
    return _tiles_round(plan, frames[found.frame_index[rows]], found.boxes.xyxy[rows], sizes)[:most]


def with_tiles(plan: Plan, tiles: list[list[int]]) -> Plan:
    """The plan with further tiles, each given as frame, x1, y1, x2, y2."""
    rows = np.array(tiles, np.int64).reshape(-1, 5)
    return replace(
        plan,
        frame_index=np.concatenate([plan.frame_index, rows[:, 0]]),
        frame_sides=np.vstack([plan.frame_sides, resized_sides(plan.dataset, plan.settings)[rows[:, 0]]]),
        windows=np.vstack([plan.windows, rows[:, 1:]]),
        is_tile=np.concatenate([plan.is_tile, np.ones(len(rows), bool)]),
    )


def _tiles_round(plan: Plan, frames: np.ndarray, xyxy: np.ndarray, sizes: np.ndarray) -> list[list[int]]:
    """In the order of the boxes; one tile serves all that lie close together."""
    frame_sides = resized_sides(plan.dataset, plan.settings)[frames]
    tiles = np.minimum(frame_sides, sizes[:, None])
    centres = centres_of(xyxy) * frame_sides / plan.dataset.sizes[frames]
    origins = np.clip(centres - tiles / 2, 0, frame_sides - tiles).astype(np.int64)
    first = np.unique(np.column_stack([frames, sizes, 3 * origins // tiles]), axis=0, return_index=True)[1]
    return np.column_stack([frames, origins, origins + tiles])[np.sort(first)].tolist()
