"""The one way from an image to pixels.

With `bands`, pixels are what a model with those bands sees. Without, they are an RGB picture to look at.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from crowsight.core.card import Bands
from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.images.blocks import hide_unlabelled, read_block
from crowsight.images.header import is_raster, open_photo, orientation, unreadable
from crowsight.images.photo import decode_photo, pillow_values, verify_photo
from crowsight.images.pixels import Pixels
from crowsight.images.values import Values, photo_pixels

if TYPE_CHECKING:
    from crowsight.images.raster import Raster

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2", ".vrt"})
RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt")
RGB = Bands()

ImageSource = str | Path | Image.Image | np.ndarray


def image_size(path: Path) -> tuple[int, int]:
    """Width and height of the upright image, from its header alone."""
    if is_raster(path):
        with _open_raster(path) as raster:
            return raster.width, raster.height
    with open_photo(path) as image:
        return (image.height, image.width) if orientation(image) > 4 else image.size


def verify_image(path: Path) -> None:
    """Raise if the file is cut short or damaged. Of a raster, which may be huge, only the last rows are tried."""
    if not is_raster(path):
        return verify_photo(path)
    with _open_raster(path) as raster:
        raster.values((max(raster.width - 256, 0), raster.height - 1, raster.width, raster.height))


def read_image(source: ImageSource, bands: Bands | None = None) -> Pixels:
    """Upright pixels from a path, a PIL image, or an array of shape (height, width) or (height, width, channels)."""
    if isinstance(source, np.ndarray):
        return photo_pixels(_array_values(source, bands or RGB), bands, "The array")
    if isinstance(source, Image.Image):
        name = getattr(source, "filename", "") or "The PIL image"
        try:
            return photo_pixels(pillow_values(source), bands, name)
        except OSError as error:
            raise unreadable(name, error) from error
    if not isinstance(source, str | Path):
        raise CrowsightError(f"Expected a path, a PIL image or a NumPy array; found {type(source).__name__}.")
    path = Path(source)
    if not is_raster(path):
        return photo_pixels(decode_photo(path), bands, path)
    with _open_raster(path) as raster:
        return raster.read((0, 0, raster.width, raster.height), bands)


def read_frame(frame: Frame, bands: Bands | None = None) -> Pixels:
    path = frame_path(frame)
    if frame.origin is not None:
        return hide_unlabelled(read_block(path, frame, bands), frame)
    pixels = read_image(path, bands)
    check_frame_size(frame, pixels.array.shape[1], pixels.array.shape[0])
    return hide_unlabelled(pixels, frame)


def check_frame_size(frame: Frame, width: int, height: int) -> None:
    """Refuse an image whose size is not the one that its labels were made for."""
    if frame.width and frame.height and (frame.width, frame.height) != (width, height):
        turned = (frame.width, frame.height) == (height, width)
        cause = "The labels may ignore its EXIF orientation" if turned else "It may have been resized after labelling"
        raise CrowsightError(
            f"{frame.path} is {width} x {height} pixels, but its labels say {frame.width} x {frame.height}. {cause}; "
            "correct the labels or restore the image."
        )


def frame_path(frame: Frame) -> Path:
    if frame.path is None:
        raise CrowsightError(f"The labels name the image {frame.file_name}, but it was not found.")
    return frame.path


def _open_raster(path: Path) -> AbstractContextManager["Raster"]:
    from crowsight.images.raster import open_raster  # GDAL is optional, and slow to import.

    return open_raster(path)


def _array_values(array: np.ndarray, bands: Bands) -> Values:
    shaped = array[..., None] if array.ndim == 2 else array
    if (
        shaped.ndim != 3
        or not shaped.size
        or shaped.dtype.kind not in "uif"
        or shaped.shape[2] > max(bands.count + 1, 4)
    ):
        raise CrowsightError(
            f"An image array needs numbers in the shape (height, width, channels); found {array.dtype} {array.shape}."
        )
    has_alpha = shaped.shape[2] == bands.count + 1
    return Values.with_alpha(shaped) if has_alpha else Values(shaped)
