"""Reading one block of a large image, also where its format allows no window."""

import atexit
import shutil
import tempfile
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock

import numpy as np

from crowsight.core.card import Bands
from crowsight.core.dataset import Frame
from crowsight.core.progress import log
from crowsight.images.header import file_kind, is_raster, is_windowed
from crowsight.images.photo import decode_photo
from crowsight.images.pixels import PAD_VALUE, Pixels, resize, scaled_size
from crowsight.images.values import photo_pixels

_one_at_a_time = Lock()


def read_block(path: Path, block: Frame, bands: Bands | None) -> Pixels:
    left, top, right, bottom = window = block_window(block)
    if is_windowed(path):
        from crowsight.images.raster import open_raster  # GDAL is optional, and slow to import.

        with open_raster(seekable(path)) as raster:
            if is_raster(path):
                return raster.read(window, bands, block.zoom)
            return photo_pixels(raster.values(window, block.zoom), bands, path)
    with _one_at_a_time:
        array, valid = _photo(path, path.stat().st_mtime_ns, bands, block.zoom[0])
    return Pixels(array[top:bottom, left:right].copy(), None if valid is None else valid[top:bottom, left:right])


def block_window(frame: Frame) -> tuple[int, int, int, int]:
    left, top = frame.origin or (0, 0)
    return left, top, left + frame.width, top + frame.height


def seekable(path: Path) -> Path:
    """The raster, or a tiled copy of a PNG, whose every window would be decoded from the first row on."""
    if file_kind(path) != "png":
        return path
    with _one_at_a_time:
        return _tiled_copy(path, path.stat().st_mtime_ns)


def hide_unlabelled(pixels: Pixels, frame: Frame) -> Pixels:
    """Blank what lies outside the labelled area, like nodata, so that nothing can take it for background."""
    if frame.labelled_area is None:
        return pixels
    from rasterio.features import rasterize

    valid = rasterize([frame.labelled_area], pixels.array.shape[:2], all_touched=True, dtype=np.uint8).view(bool)
    pixels.array[~valid] = PAD_VALUE
    return Pixels(pixels.array, valid if pixels.valid is None else valid & pixels.valid)


@lru_cache(maxsize=1)
def _photo(path: Path, changed: int, bands: Bands | None, zoom: float) -> Pixels:
    pixels = photo_pixels(decode_photo(path), bands, path)
    return resize(pixels, *scaled_size(pixels.array.shape[1], pixels.array.shape[0], zoom))


@cache
def _tiled_copy(path: Path, changed: int) -> Path:
    from crowsight.images.raster import open_raster

    folder = Path(tempfile.mkdtemp(prefix="crowsight-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    log.info("Making a temporary tiled copy of %s in %s.", path, folder)
    with open_raster(path) as raster:
        raster.save_tiled(copy := folder / f"{path.stem}.tif")
    return copy
