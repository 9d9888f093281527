"""Detections from a map layer, in the pixels of the labelled rasters."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import area, clip
from crowsight.formats.gis.layers import read_layers
from crowsight.formats.gis.place import Placer
from crowsight.formats.gis.roles import class_column
from crowsight.formats.results.rows import Parsed
from crowsight.formats.shapes import number
from crowsight.images.georeference import Georeference
from crowsight.images.raster import open_raster
from crowsight.images.read import frame_path

_SCORE_COLUMNS = ("score", "confidence", "conf", "probability")


def read_detections(path: Path, truth: Dataset, other_frames: Sequence[Frame]) -> Parsed:
    """A detection belongs to the raster that its `source` names, or else to those that it lies on."""
    layers, parsed = read_layers(path), Parsed("xyxy")
    scored = [layer for layer in layers if layer.column_named(*_SCORE_COLUMNS) or not len(layer.shapes)]
    if len(scored) != 1:
        raise CrowsightError(f"{path} has {len(scored)} layers with a column named score; detections need exactly one.")
    (layer,) = scored
    if not (score_column := layer.column_named(*_SCORE_COLUMNS)) or not len(layer.shapes):
        return parsed
    cells = zip(layer.texts(score_column), layer.rows, strict=True)
    scores = np.array([number(text, score_column, f"{layer}, feature {row}") for text, row in cells])
    column = class_column(layer, None)
    if not column and len(truth.names) > 1:
        raise CrowsightError(f"{layer} has no column named class, but the labels have {len(truth.names)} classes.")
    names = layer.texts(column) if column else [truth.names[0]] * len(scores)

    frames = [*truth.frames, *(frame for frame in other_frames if frame.path)]
    placer = Placer(layer, [frame.file_name for frame in frames])
    for frame in frames:
        with open_raster(frame_path(frame)) as raster:
            where = Georeference.require(raster, "score results in pixels")
        features, xyxy = placer.boxes(where, frame.file_name)
        xyxy = clip(xyxy, np.array([0, 0, *where.size]))
        features, xyxy = features[area(xyxy) > 0], xyxy[area(xyxy) > 0]
        image = frame_path(frame).absolute().as_posix(), None
        parsed.add([image] * len(xyxy), ((names[each], None) for each in features), xyxy, scores[features])
    if not parsed.images:
        raise CrowsightError(
            f"No polygon of {layer} lies on a labelled raster, such as {frames[0].path}. "
            "Check that the detections are polygons, made from these rasters."
        )
    return parsed
