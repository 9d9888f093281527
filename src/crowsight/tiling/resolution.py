"""Bringing rasters to one ground resolution, in the same way for training and for prediction."""

import math
import statistics
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from crowsight.core.card import Resize
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log
from crowsight.images.header import is_windowed
from crowsight.images.read import RASTER_SUFFIXES

if TYPE_CHECKING:
    from crowsight.images.georeference import Georeference

RASTER_AS_FRAME = 4096
"""A model that shrinks its frames to some size treats this much of a raster as one frame."""
_SAME_RESOLUTION = 1.05
_MOST_ENLARGEMENT = 8
_SURELY_A_PHOTO = 50_000_000


def resampling(path: Path | None, metres: tuple[float, float], model_metres: float, advice: str) -> np.ndarray:
    """The factors in x and y that give pixels of these sides the model's resolution."""
    own = math.sqrt(math.prod(metres))
    facts = f"{path} has {own:.3g} m a pixel and the model is trained at {model_metres:.3g} m"
    if own / model_metres > _MOST_ENLARGEMENT:
        raise CrowsightError(f"{facts}: too coarse to show its objects. {advice}")
    if max(own / model_metres, model_metres / own) <= _SAME_RESOLUTION:
        return np.ones(2)
    log.info("%s, so it is resampled by %.3g.", facts, own / model_metres)
    return np.divide(metres, model_metres)


def find_rasters(dataset: Dataset) -> dict[int, "Georeference | None"]:
    """The frames that are whole rasters, each with its place on the Earth. Photos are mostly told without opening."""
    rasters: dict[int, Georeference | None] = {}
    for index, frame in enumerate(dataset.frames):
        path, pixels = frame.path, frame.width * frame.height
        if (
            path
            and pixels
            and not frame.origin
            and (path.suffix.lower() in RASTER_SUFFIXES or pixels > _SURELY_A_PHOTO)
        ):
            with suppress(CrowsightError):  # Whoever needs the pixels reports a broken image.
                if is_windowed(path):
                    from crowsight.images import georeference
                    from crowsight.images.raster import open_raster

                    with open_raster(path) as raster:
                        if raster.size == (frame.width, frame.height):
                            rasters[index] = georeference.Georeference.find(raster)
    return rasters


def resampled(dataset: Dataset, images: dict[int, "Georeference | None"], max_side: int | None) -> Dataset:
    """The dataset with these frames at their median resolution, and shrunk as `max_side` would a whole image."""
    places = {index: where for index, where in images.items() if where and where.pixel_metres()}
    common = statistics.median_low(where.metres_per_pixel() or 0 for where in places.values()) if places else None
    frames, zooms = list(dataset.frames), np.ones((len(dataset), 2))
    for index in images:
        frame, sides = frames[index], dataset.sizes[index]
        if common and index in places and (metres := places[index].pixel_metres()):
            zooms[index] = resampling(frame.path, metres, common, "Leave it out, or correct its georeferencing.")
            frame = replace(frame, meta={**frame.meta, "metres_per_pixel": common})
        if max_side:
            seen = np.minimum(
                sides * zooms[index], RASTER_AS_FRAME if frame.path and is_windowed(frame.path) else np.inf
            )
            zooms[index] *= Resize(max_side).factor(*seen)
        frames[index] = _zoomed(frame, zooms[index])
    xyxy = dataset.boxes.xyxy * np.tile(zooms, 2)[dataset.frame_index]
    return replace(dataset, frames=frames, boxes=dataset.boxes.replace(xyxy=xyxy))


def _zoomed(frame: Frame, zoom: np.ndarray) -> Frame:
    if (zoom == 1).all():
        return frame
    width, height = np.maximum(np.floor(zoom * (frame.width, frame.height) + 1e-6), 1).astype(int).tolist()
    area = frame.labelled_area
    if area is not None:
        from shapely import transform

        area = transform(area, lambda xy: xy * zoom)
    return replace(frame, width=width, height=height, origin=(0, 0), zoom=tuple(zoom.tolist()), labelled_area=area)
