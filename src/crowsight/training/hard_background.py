"""Tiles round false alarms. CroW drops empty tiles, so without these it sees bare ground only in shrunken frames."""

from dataclasses import replace

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.geometry import intersection
from crowsight.tiling.plan import Plan, resized_sides

_ALARM_SCORE = 0.15


def false_alarm_tiles(plan: Plan, frames: np.ndarray, found: Dataset, most: int) -> list[list[int]]:
    """Frame, x1, y1, x2, y2 of a tile round each of the strongest detections that touch no label."""
    sides, alarms = resized_sides(plan.dataset, plan.settings), []
    for frame, (_, boxes) in zip(frames.tolist(), found, strict=True):
        strong = boxes[boxes.scores >= _ALARM_SCORE][:1000]
        false = strong[~intersection(strong.xyxy[:, None], plan.dataset.boxes_of(frame).xyxy).any(axis=1)]
        tile = np.minimum(sides[frame], plan.settings.tile_size)
        centres = (false.xyxy[:, :2] + false.xyxy[:, 2:]) / 2 * sides[frame] / plan.dataset.sizes[frame]
        origins = np.clip(centres - tile / 2, 0, sides[frame] - tile).astype(int)
        # One tile serves all alarms that lie close together.
        for first in np.unique(2 * centres // tile, axis=0, return_index=True)[1]:
            alarms.append(
                (float(false.scores[first]), [frame, *origins[first].tolist(), *(origins[first] + tile).tolist()])
            )
    return [tile for _, tile in sorted(alarms, reverse=True)[:most]]


def with_tiles(plan: Plan, tiles: list[list[int]]) -> Plan:
    rows = np.array(tiles, np.int64).reshape(-1, 5)
    return replace(
        plan,
        frame_index=np.concatenate([plan.frame_index, rows[:, 0]]),
        frame_sides=np.vstack([plan.frame_sides, resized_sides(plan.dataset, plan.settings)[rows[:, 0]]]),
        windows=np.vstack([plan.windows, rows[:, 1:]]),
        is_tile=np.concatenate([plan.is_tile, np.ones(len(rows), bool)]),
    )
