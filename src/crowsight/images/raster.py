"""Rasters, read by window through GDAL: GeoTIFF, VRT and JPEG 2000."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from defusedxml import ElementTree

from crowsight.core.card import Bands
from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.images.header import file_kind, unreadable
from crowsight.images.photo import check_size
from crowsight.images.pixels import Pixels
from crowsight.images.values import Values, misfit, photo_pixels, to_pixels

with needs_geo_extra():
    import rasterio
    import rasterio.shutil
    from rasterio._err import CPLE_BaseError  # Copying raises GDAL's own errors, which have no public name.
    from rasterio.enums import ColorInterp, MaskFlags, Resampling

Window = tuple[int, int, int, int]
"""`x1 y1 x2 y2` in the raster's pixels."""

_DRIVERS = {
    "tiff": "GTiff", "vrt": "VRT", "jpeg2000": "JP2OpenJPEG", "png": "PNG", "jpeg": "JPEG", "bmp": "BMP", "webp": "WEBP"
}  # fmt: skip
# By default GDAL's cache grows to 5% of the machine's memory, and a damaged JPEG block is only a warning.
_GDAL_OPTIONS = {"GDAL_CACHEMAX": 64 * 2**20, "GDAL_ERROR_ON_LIBJPEG_WARNING": True}


class Raster:
    """An open raster. Use it from one thread at a time."""

    def __init__(self, path: Path, dataset: Any) -> None:
        self.path, self.dataset = path, dataset
        self.width: int = dataset.width
        self.height: int = dataset.height
        self.size = self.width, self.height
        self.dtype = np.dtype(dataset.dtypes[0])
        self._bands = [index for index, use in enumerate(dataset.colorinterp, 1) if use != ColorInterp.alpha]
        self._has_palette = dataset.colorinterp[0] == ColorInterp.palette
        self.count = 3 if self._has_palette else len(self._bands)
        """The bands, without alpha."""
        self.pixel_bytes = self.count * self.dtype.itemsize
        self.is_striped: bool = dataset.block_shapes[0][1] >= self.width or dataset.driver == "VRT"
        """Whether a window may cost as much to decode as its rows in full. A VRT does not say."""

    @property
    def may_hide(self) -> bool:
        """Whether it has any way to hide pixels: alpha, a mask, nodata or NaN."""
        has_mask = MaskFlags.all_valid not in self.dataset.mask_flag_enums[0]
        return has_mask or len(self._bands) < self.dataset.count or self.dtype.kind == "f"

    def save_tiled(self, path: Path) -> None:
        with _gdal(self.path):
            options = {"tiled": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
            rasterio.shutil.copy(self.dataset, path, driver="GTiff", **options)

    def check_fit(self, bands: Bands) -> None:
        """Refuse a raster unlike the model's. Further bands behind red, green and blue do no harm."""
        colour = self.dataset.colorinterp[:3] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        same_bands = self.count == bands.count or (colour and bands.count == 3)
        if not same_bands or bool(bands.low) == (self.dtype == np.uint8):
            raise misfit(self.path, self.count, self.dtype, bands)

    def read(self, window: Window, bands: Bands | None, scale: tuple[float, float] = (1, 1)) -> Pixels:
        """A window as a model with these bands sees it, or without them, as a picture to look at."""
        values = self.values(window, scale)
        if bands is None:
            return photo_pixels(values, None, self.path)
        self.check_fit(bands)
        return to_pixels(values, bands.order, bands)

    def values(self, window: Window, scale: tuple[float, float] = (1, 1)) -> Values:
        """A window of the raster as if that had first been resampled by `scale` in x and y."""
        left, top, right, bottom = window
        check_size(self.path, right - left, bottom - top)
        columns = left / scale[0], min(right / scale[0], self.width)
        rows = top / scale[1], min(bottom / scale[1], self.height)
        resampling = Resampling.average if scale[0] < 1 else Resampling.bilinear
        area = {"window": (rows, columns), "resampling": Resampling.nearest if self._has_palette else resampling}
        array = np.empty((bottom - top, right - left, len(self._bands)), self.dtype)
        with _gdal(self.path):
            # GDAL interleaves the bands while it reads, which saves a pass over the pixels.
            self.dataset.read(self._bands, out=array.transpose(2, 0, 1), **area)
            valid = self._valid(array, area | {"out_shape": array.shape[:2]})
        return Values(self._palette[array[..., 0]] if self._has_palette else array, valid)

    def _valid(self, array: np.ndarray, area: dict[str, Any]) -> np.ndarray | None:
        if len(self._bands) < self.dataset.count:
            return self.dataset.read(self.dataset.colorinterp.index(ColorInterp.alpha) + 1, **area) > 0
        flags = self.dataset.mask_flag_enums[0]
        if MaskFlags.per_dataset in flags:
            return self.dataset.read_masks(1, **area) > 0
        if MaskFlags.nodata not in flags:
            return None
        # A pixel is hidden only where every band is: a dark or a bright object may reach the value in one.
        nodata, count = self.dataset.nodata, array.shape[2]
        if count <= 4 and array.dtype in (np.uint8, np.uint16):
            return cv2.inRange(array, (nodata,) * count, (nodata,) * count) == 0
        return np.asarray((array != nodata).any(axis=2))

    @cached_property
    def _palette(self) -> np.ndarray:
        colours = self.dataset.colormap(1)
        return np.array([colours[index][:3] for index in range(len(colours))], np.uint8)


@contextmanager
def open_raster(path: Path, threads: int = 1) -> Iterator[Raster]:
    """Open an image by GDAL, which decodes a GeoTIFF's blocks on `threads`."""
    _check_local(path, set())
    with _gdal(path), warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        dataset = rasterio.open(path.absolute(), driver=_DRIVERS[file_kind(path)])
        if threads > 1 and dataset.driver == "GTiff" and dataset.compression:  # Plain copying is slower on threads.
            dataset.close()
            dataset = rasterio.open(path.absolute(), driver="GTiff", num_threads=threads)
    with dataset:
        yield Raster(path, dataset)


@contextmanager
def _gdal(path: Path) -> Iterator[None]:
    try:
        with rasterio.Env(**_GDAL_OPTIONS):
            yield
    except (rasterio.errors.RasterioError, CPLE_BaseError, SystemError) as error:  # The last is for a cut PNG.
        raise unreadable(path, error.__cause__ or error) from error


def _check_local(path: Path, seen: set[Path]) -> None:
    """GDAL follows whatever a VRT or a side file names, URLs included. Let it reach only images on disk."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    sides = [path.with_name(path.name + suffix) for suffix in (".msk", ".ovr", ".MSK", ".OVR")]
    parts = [side for side in sides if side.exists()]
    if file_kind(path) == "vrt":
        try:
            elements = list(ElementTree.parse(path).iter())
        except (ElementTree.ParseError, ValueError) as error:
            raise unreadable(path, error) from error
        for element in elements:
            if element.tag.lower().endswith(("sourcefilename", "sourcedataset")):
                name = element.text or ""
                relative = {key.lower(): value for key, value in element.items()}.get("relativetovrt") == "1"
                parts.append(path.parent / name if relative else Path(name))
                if "://" in name or not parts[-1].is_file():
                    raise CrowsightError(f"{path} refers to {name}, which is not a file on this machine.")
    for part in parts:
        _check_local(part, seen)
