"""Detecting in a raster of any size, window by window."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from crowsight.core.boxes import Boxes
from crowsight.core.card import Bands, Resize
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import centres_of
from crowsight.core.threads import core_count, map_ahead
from crowsight.images.bands import parse_bands
from crowsight.images.georeference import Georeference
from crowsight.images.header import is_raster
from crowsight.images.raster import Raster, open_raster
from crowsight.images.values import Values, to_pixels
from crowsight.inference.jobs.settings import RasterSettings
from crowsight.inference.jobs.window_store import WindowStore
from crowsight.inference.model import Model
from crowsight.tiling.cut import scale_boxes
from crowsight.tiling.merge import merge_tiles
from crowsight.tiling.resolution import RASTER_AS_FRAME, resampling
from crowsight.tiling.windows import lay_windows

if TYPE_CHECKING:
    from shapely import Geometry

_WINDOW_SIDE = 2560
_LEAST_OVERLAP = 128
_SWATH_BYTES = 48 * 2**20
"""Neighbouring windows are read together, so that no block or strip is decoded once for each."""
_STRIPED_SWATH_BYTES = 160 * 2**20
"""Strips force a swath across the whole width, and the lower it is, the more of it is overlap."""
_MOST_PIXELS = 10**12


def detect_raster(
    model: Model,
    path: Path,
    min_score: float,
    settings: RasterSettings | None = None,
    store: WindowStore | None = None,
    needed: "Geometry | None" = None,
) -> Boxes:
    """One box an object, in the raster's pixels. Windows that `store` already holds are not run again.

    With `needed`, a shape in the raster's pixels, only the windows that meet it are run.
    """
    settings, store = settings or RasterSettings(), store or WindowStore()
    with open_raster(path, core_count()) as raster:
        bands, sides = _bands(raster, model.card.bands, settings), np.array([raster.width, raster.height])
        scaled = np.maximum(np.rint(sides * _scale(raster, model, settings)), 1).astype(np.int64)
        if math.prod(scaled.tolist()) > _MOST_PIXELS:
            raise CrowsightError(f"{path} has {scaled[0]:,} x {scaled[1]:,} pixels; the limit is {_MOST_PIXELS:,}.")
        # Training chose its tiles to be well over twice as large as the objects.
        overlap = int(np.clip((model.card.recipe.get("tile_size") or 0) // 2, _LEAST_OVERLAP, _WINDOW_SIDE // 4))
        windows = _windows(raster, scaled, overlap)
        if needed is not None:
            from shapely import box, intersects

            windows = windows[intersects(needed, box(*scale_boxes(windows, scaled, sides).T))]
        area = None
        if settings.area:
            from crowsight.formats.gis.area import Area  # It brings a second copy of GDAL.

            area = Area(Path(settings.area))
        where = Georeference.require(raster, "leave out --area") if area else None
        if area and where:
            windows = windows[area.touches(scale_boxes(windows, scaled, sides), where)]

        found = [store.recall(index, len(windows)) for index in range(len(windows))]
        waiting = [index for index, boxes in enumerate(found) if boxes is None]
        with closing(_read(raster, windows[waiting], scaled / sides)) as values:
            results = _detect(model, values, bands, model.score_before_merging(min_score))
            for index, boxes in zip(waiting, results, strict=True):
                kept = found[index] = boxes[(boxes.scores >= min_score) | _near_edge(boxes, windows[index], overlap)]
                store.keep(index, len(windows), kept)

    merged = merge_tiles([boxes or Boxes() for boxes in found], windows, tuple(scaled))
    merged = merged.replace(xyxy=scale_boxes(merged.xyxy, scaled, sides), names=model.names)[merged.scores >= min_score]
    if area and where:
        centres = centres_of(merged.xyxy)
        merged = merged[area.touches(np.tile(centres, 2), where)]
    return merged


def _bands(raster: Raster, own: Bands, settings: RasterSettings) -> Bands:
    bands = own
    is_grey_photo = (raster.count, own.count) == (1, 3) and not is_raster(raster.path)
    if settings.bands or is_grey_photo:
        order = parse_bands(settings.bands or "1")
        bands = replace(own, order=order * 3 if len(order) == 1 else order, count=raster.count)
        if len(bands.order) != len(own.order) or max(order) > raster.count:
            raise CrowsightError(
                f"--bands is {settings.bands}, but the model needs {len(own.order)} of the {raster.count} band(s) "
                f"of {raster.path}."
            )
    raster.check_fit(bands)
    return bands


def _scale(raster: Raster, model: Model, settings: RasterSettings) -> np.ndarray:
    """The factors in x and y from the raster's pixels to the network's."""
    factors, trained = np.ones(2), model.card.metres_per_pixel
    where = Georeference.find(raster)
    metres = (settings.metres_per_pixel,) * 2 if settings.metres_per_pixel else where and where.pixel_metres()
    if settings.metres_per_pixel and not trained:
        raise CrowsightError("--metres-per-pixel needs a model that knows its own; this one was trained on photos.")
    if trained and metres:
        factors = resampling(raster.path, metres, trained, "If that is wrong, pass --metres-per-pixel.")
    frame = factors * (raster.width, raster.height)
    return factors * model.resize.factor(*(frame if model.settings.max_side else np.minimum(frame, RASTER_AS_FRAME)))


def _windows(raster: Raster, scaled: np.ndarray, overlap: int) -> np.ndarray:
    height = _WINDOW_SIDE
    if raster.is_striped:  # Then a whole row of windows must fit in a swath.
        height = int(np.clip(_STRIPED_SWATH_BYTES // (scaled[0] * raster.pixel_bytes), 4 * overlap, _WINDOW_SIDE))
    return lay_windows(tuple(scaled), (_WINDOW_SIDE, height), overlap).reshape(-1, 4)


def _read(raster: Raster, windows: np.ndarray, scale: np.ndarray) -> Generator[Values, None, None]:
    """Each window's values, in order, decoded one swath ahead."""
    swaths: list[list[list[int]]] = []
    most_bytes = 1.25 * _STRIPED_SWATH_BYTES if raster.is_striped else _SWATH_BYTES  # Aligning windows adds rows.
    for window in windows.tolist():
        left, top, _, bottom = swaths[-1][0] if swaths else (0, -1, 0, 0)
        if top == window[1] and (window[2] - left) * (bottom - top) * raster.pixel_bytes <= most_bytes:
            swaths[-1].append(window)
        else:
            swaths.append([window])

    def read(swath: list[list[int]]) -> list[Values]:
        left, top, _, bottom = swath[0]
        array, valid = raster.values((left, top, swath[-1][2], bottom), tuple(scale))
        parts = [np.s_[:, x1 - left : x2 - left] for x1, _, x2, _ in swath]
        return [Values(array[part], None if valid is None else valid[part]) for part in parts]

    for values in map_ahead(read, swaths, threads=1):
        yield from values


def _detect(model: Model, windows: Iterator[Values], bands: Bands, min_score: float) -> Iterator[Boxes]:
    """Each window's boxes, in order. A wholly hidden window is not run."""
    is_run: deque[bool] = deque()

    def visible() -> Iterator[Values]:
        for values in windows:
            is_run.append(not values.is_blank)
            if is_run[-1]:
                yield values

    for boxes in model.with_resize(Resize()).predict_many(
        visible(), min_score, lambda v: to_pixels(v, bands.order, bands)
    ):
        while not is_run.popleft():
            yield Boxes()
        yield boxes
    yield from (Boxes() for _ in is_run)


def _near_edge(boxes: Boxes, window: np.ndarray, overlap: int) -> np.ndarray:
    """Which boxes another window may see too. Only there can a weak box matter, as the whole of a strong fragment."""
    return ((boxes.xyxy[:, :2] < overlap) | (boxes.xyxy[:, 2:] > window[2:] - window[:2] - overlap)).any(axis=1)
