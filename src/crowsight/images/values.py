"""From the values that a file stores to the 8-bit channels that a network sees."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from crowsight.core.card import Bands
from crowsight.core.errors import CrowsightError
from crowsight.images.pixels import PAD_VALUE, Pixels

_SAMPLE_PIXELS = 250_000
_WHITES = (1, 255, 1023, 4095, 16383, 65535)


class Values(NamedTuple):
    array: np.ndarray
    """Shape (height, width, bands), of any number type, without alpha."""
    valid: np.ndarray | None = None

    @classmethod
    def with_alpha(cls, array: np.ndarray) -> Self:
        """Take the last channel as the mask."""
        return cls(array[..., :-1], array[..., -1] > 0)

    @property
    def is_blank(self) -> bool:
        """Whether every pixel is hidden."""
        no_numbers = self.array.dtype.kind == "f" and not np.isfinite(self.array).any()
        return no_numbers or (self.valid is not None and not self.valid.any())

    def crop(self, left: int, top: int, right: int, bottom: int) -> Self:
        part = np.s_[top:bottom, left:right]
        return type(self)(self.array[part], None if self.valid is None else self.valid[part])

    def sample(self) -> np.ndarray:
        """Some visible pixels, evenly spread, shape (n, bands)."""
        step = int((self.array.shape[0] * self.array.shape[1] / _SAMPLE_PIXELS) ** 0.5) + 1
        some = self.array[::step, ::step]
        visible = np.isfinite(some).all(axis=2)
        return some[visible if self.valid is None else visible & self.valid[::step, ::step]]


def value_range(sample: np.ndarray) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """For each band, the values to show as 0 and 255.

    Small objects are the outliers of their image, so the usual 2% clip would erase them. The range reaches the
    extremes, unless they lie further out than the bulk is wide, as dead pixels do.
    """
    if not len(sample):
        return (0.0,) * sample.shape[1], (1.0,) * sample.shape[1]
    least, low, high, most = np.percentile(sample.astype(np.float64), [0, 0.05, 99.95, 100], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    low, high = np.maximum(least, low - reach), np.minimum(most, high + reach)
    return tuple(low.tolist()), tuple(np.where(high > low, high, low + 1).tolist())


def photo_pixels(values: Values, bands: Bands | None, name: object) -> Pixels:
    """A photo is flexible: grey serves as colour, and a deep one is stretched for a model that knows only 8 bits."""
    count, deep = values.array.shape[2], values.array.dtype != np.uint8
    for_colour_model = bands is not None and count == 3
    if bands is None:
        bands = Bands((1, 2, 3) if count >= 3 else (1, 1, 1), count=count)
    elif count == 1 and bands.count == 3:
        bands = Bands((1,) * len(bands.order), bands.low, bands.high, count=1)
    if count != bands.count or (bands.low and not deep):
        raise misfit(name, count, values.array.dtype, bands)
    if deep and not bands.low:
        low, high = _own_range(values, for_colour_model)
        bands = Bands(bands.order, (low,) * len(bands.order), (high,) * len(bands.order), count=count)
    return to_pixels(values, bands.order, bands)


def to_pixels(values: Values, order: tuple[int, ...], bands: Bands) -> Pixels:
    """Pick the channels in `order`, scale them by the range of `bands`, and blank what is hidden."""
    array, valid = values
    if array.dtype.kind == "f":
        finite = np.isfinite(array).all(axis=2)
        valid = finite if valid is None else valid & finite
    if valid is not None and valid.all():
        valid = None
    if bands.low:
        ranges = zip(order, bands.low, bands.high, strict=True)
        array = np.atleast_3d(cv2.merge([_stretch(array[..., band - 1], low, high) for band, low, high in ranges]))
    elif order != tuple(range(1, array.shape[2] + 1)) or valid is not None:
        array = np.atleast_3d(cv2.merge([array[..., band - 1] for band in order]))
    if valid is not None:
        array[~valid] = PAD_VALUE
    return Pixels(np.ascontiguousarray(array), valid)


def misfit(name: object, count: int, dtype: np.dtype, bands: Bands) -> CrowsightError:
    depth = "16-bit or float" if bands.low else "8-bit"
    return CrowsightError(
        f"{name} has {count} band(s) of {dtype}, but the model's images have {bands.count} band(s) of {depth} values. "
        "Convert it to match, train on images like it, or if only the bands differ, choose them with --bands."
    )


def _own_range(values: Values, keep_exposure: bool) -> tuple[float, float]:
    """From black to the white of the likely bit depth, unless the picture uses little of that, as thermal ones do."""
    (low,), (high,) = value_range(values.sample().reshape(-1, 1))
    white = next((white for white in _WHITES if high <= white), None)
    if white and low >= 0 and (keep_exposure or high - low > white / 4):
        return 0, white
    return low, high


def _stretch(band: np.ndarray, low: float, high: float) -> np.ndarray:
    if band.dtype == np.uint16:
        return _stretch(np.arange(2**16, dtype=np.float32), low, high)[band]
    with np.errstate(over="ignore", invalid="ignore"):  # Nodata is often NaN or the largest float.
        scaled = (band - np.float32(low)) * np.float32(255 / (high - low)) + 0.5
        return scaled.clip(0, 255, out=scaled).astype(np.uint8)
