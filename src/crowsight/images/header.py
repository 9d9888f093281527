"""What an image file is, from its first bytes. The file's suffix is never trusted."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from PIL import BmpImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin
from PIL.ExifTags import Base as Tag

from crowsight.core.errors import CrowsightError

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "bmp": rb"BM",
    "webp": rb"RIFF....WEBP",
    "jpeg2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "vrt": rb".*<VRTDataset",
}
# `Image.open` refuses large pictures by a process-wide limit. These classes leave the limit to us.
_OPENERS: dict[str, type[ImageFile.ImageFile]] = {
    "jpeg": JpegImagePlugin.JpegImageFile,
    "png": PngImagePlugin.PngImageFile,
    "tiff": TiffImagePlugin.TiffImageFile,
    "bmp": BmpImagePlugin.BmpImageFile,
    "webp": WebPImagePlugin.WebPImageFile,
}
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 42113)
_LARGEST_TIFF_PHOTO = 80_000_000
_LARGEST_WHOLE_PNG = 150_000_000


def file_kind(path: Path) -> str:
    with _reading(path), path.open("rb") as file:
        start = file.read(256)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    found = "it is no JPEG, PNG, TIFF, BMP, WebP, JPEG 2000 or VRT" if start else "the file is empty"
    raise unreadable(path, found)


def is_raster(path: Path) -> bool:
    """Whether the file is read by window, through GDAL: all but what a camera or a paint program would write."""
    kind = file_kind(path)
    if kind != "tiff":
        return kind not in _OPENERS
    with _reading(path), path.open("rb") as file:
        tags = _tiff_tags(file)
        samples = tags.get(Tag.SamplesPerPixel, 1)
        colour = tags.get(Tag.PhotometricInterpretation) in (2, 5, 6) and set(tags[Tag.BitsPerSample]) == {8}
        plain = samples == 1 or (colour and samples <= 4 and 0 not in tags.get(Tag.ExtraSamples, ()))
        large = tags[Tag.ImageWidth] * tags[Tag.ImageLength] > _LARGEST_TIFF_PHOTO
    return large or not plain or any(tag in tags for tag in _GEOTIFF_TAGS)


def is_windowed(path: Path) -> bool:
    """Whether training and prediction take the image piece by piece: a raster, or a huge PNG if GDAL is installed."""
    if file_kind(path) != "png":
        return is_raster(path)
    with open_photo(path) as image:
        return image.width * image.height > _LARGEST_WHOLE_PNG and find_spec("rasterio") is not None


@contextmanager
def open_photo(path: Path) -> Iterator[Image.Image]:
    """The photo with its header read and nothing decoded. A failure inside the block names the file."""
    opener = _OPENERS[file_kind(path)]
    with _reading(path), path.open("rb") as file:
        yield opener(file)


def exif(image: Image.Image) -> Image.Exif:
    # The PNG class would decode every pixel to look for EXIF behind them.
    return Image.Image.getexif(image)


def orientation(image: Image.Image) -> int:
    """The EXIF orientation that is left to apply; Pillow turns TIFFs itself."""
    try:
        value = 1 if image.format == "TIFF" else exif(image).get(Tag.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Broken EXIF does not spoil the pixels.
        return 1
    return int(value) if value in range(1, 9) else 1


def unreadable(path: Path | str, cause: object) -> CrowsightError:
    return CrowsightError(f"{path} is not a readable image: {str(cause).rstrip('.')}. Replace it or leave it out.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise unreadable(path, getattr(error, "strerror", None) or error) from error
    except (KeyError, TypeError) as error:
        raise unreadable(path, "its header is cut short or damaged") from error


def _tiff_tags(file: BinaryIO) -> TiffImagePlugin.ImageFileDirectory_v2:
    start = file.read(16)
    tags = TiffImagePlugin.ImageFileDirectory_v2(start if b"+" in start[2:4] else start[:8])
    file.seek(tags.next)
    tags.load(file)
    return tags
