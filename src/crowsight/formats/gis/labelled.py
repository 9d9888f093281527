"""The labelled area of a frame, outside which there are neither objects nor background."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from crowsight.core.boxes import ANY_CLASS, Boxes, Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import needs_geo_extra
from crowsight.core.geometry import centres_of

with needs_geo_extra():
    import shapely

_STRIPES = 500
_THINNEST_STRIPE = 8


def restrict(frame: Frame, boxes: Boxes, area: shapely.Geometry) -> tuple[Frame, Boxes]:
    """A frame that is labelled only in `area`. An object belongs to it by its centre, and then does so whole."""
    area = area if frame.labelled_area is None else area & frame.labelled_area
    shapely.prepare(area)
    shapes, is_inside = shapely.box(*boxes.xyxy.T), _centred_in(boxes, area)
    sticks_out = is_inside & boxes.is_object & ~shapely.covers(area, shapes)
    boxes = boxes.replace(ignore=np.where(is_inside, boxes.ignore, Ignore.REGION))[shapely.intersects(area, shapes)]
    area = shapely.union_all([area, *shapely.make_valid(shapes[sticks_out])]).buffer(0)
    whole = shapely.box(0, 0, frame.width, frame.height)
    return replace(frame, labelled_area=None if area.covers(whole) else (area & whole).buffer(0)), boxes


def restrict_to_windows(frame: Frame, boxes: Boxes, xyxy: np.ndarray) -> tuple[Frame, Boxes]:
    return restrict(frame, boxes, shapely.union_all(shapely.box(*xyxy.T)))


def inside_areas(found: Dataset) -> Dataset:
    """The detections whose centre lies in their frame's labelled area."""
    kept = np.ones(len(found.boxes), bool)
    for index, frame in enumerate(found.frames):
        if frame.labelled_area is not None:
            kept[slice(*found.offsets[index : index + 2])] = _centred_in(found.boxes_of(index), frame.labelled_area)
    return found.select_boxes(kept)


def areas_as_regions(dataset: Dataset) -> Dataset:
    """For formats that know only boxes: ignore regions over all that lies outside the labelled areas."""
    labelled = []
    for frame, boxes in dataset:
        if frame.labelled_area is not None:
            xyxy = _outside(frame)
            regions = Boxes(xyxy, np.full(len(xyxy), ANY_CLASS), ignore=np.full(len(xyxy), Ignore.REGION))
            frame, boxes = replace(frame, labelled_area=None), Boxes.concatenate([boxes, regions])
        labelled.append((frame, boxes))
    return dataset.with_frames(labelled)


def _outside(frame: Frame) -> list[list[float]]:
    """Rectangles that cover it, stripe by stripe. Equal ones in neighbouring stripes are joined."""
    outside = shapely.box(0, 0, frame.width, frame.height) - frame.labelled_area
    columns: dict[tuple[float, float], list[list[float]]] = defaultdict(list)
    for rows in pairwise([*range(0, frame.height, max(frame.height // _STRIPES, _THINNEST_STRIPE)), frame.height]):
        parts = shapely.get_parts(outside & shapely.box(0, rows[0], frame.width, rows[1]))
        for left, top, right, bottom in shapely.bounds(parts[shapely.area(parts) > 0]).round(2).tolist():
            column = columns[left, right]
            if column and column[-1][3] == top:
                column[-1][3] = bottom
            else:
                column.append([left, top, right, bottom])
    return [rectangle for column in columns.values() for rectangle in column]


def _centred_in(boxes: Boxes, area: shapely.Geometry) -> np.ndarray:
    return shapely.intersects_xy(area, centres_of(boxes.xyxy))
