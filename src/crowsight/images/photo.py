"""Decoding photos. Each format goes to the fastest decoder that reports damage instead of hiding it."""

import os
import re
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from crowsight.core.errors import CrowsightError
from crowsight.images.header import file_kind, open_photo, orientation
from crowsight.images.values import Values

MAX_PIXELS = 2_500_000_000
"""The most that is decoded in one piece: 50,000 x 50,000. Rasters are read by window, and may be larger."""

_OPENCV_MAX_PIXELS = 2**30
# What cameras write into sound files. Any other complaint of libjpeg's means lost pixels.
_HARMLESS = re.compile(
    r"\b\d{1,2} extraneous bytes|extraneous bytes before marker 0x(c.|d[abd]|e.|fe)|Invalid SOS|JFIF|Adobe|subsampl"
)


def check_size(path: Path | str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise CrowsightError(
            f"{path} is {width:,} x {height:,} pixels; at most {MAX_PIXELS:,} pixels are read in one piece. "
            "Save it as a tiled GeoTIFF, which is read by window."
        )


def decode_photo(path: Path) -> Values:
    with open_photo(path) as image:
        check_size(path, *image.size)
        turn = orientation(image)
        array = None
        if image.format == "JPEG" and image.mode != "CMYK":
            array = _decode_jpeg(path.read_bytes(), "RGB")
        elif image.format == "PNG" and image.mode in ("RGB", "RGBA") and np.prod(image.size) <= _OPENCV_MAX_PIXELS:
            array = _decode_png(path)
        return _upright(_pillow_array(image) if array is None else array, turn)


def verify_photo(path: Path) -> None:
    """Raise where decoding would, at a part of its cost."""
    with open_photo(path) as image:
        check_size(path, *image.size)
        if image.format == "PNG":
            image.verify()
        elif image.format != "JPEG" or _decode_jpeg(path.read_bytes(), "GRAY", smallest=True) is None:
            image.load()


def is_whole_jpeg(path: Path) -> bool:
    """Whether the file ends as a JPEG does, and so was not cut short. Decodes nothing."""
    if file_kind(path) != "jpeg":
        return False
    with path.open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return file.read() == b"\xff\xd9"


def pillow_values(image: Image.Image) -> Values:
    turn = orientation(image)
    return _upright(_pillow_array(image), turn)


def _decode_jpeg(data: bytes, colours: str, smallest: bool = False) -> np.ndarray | None:
    """None where the file is odd but sound, and so is left to Pillow."""
    try:
        return simplejpeg.decode_jpeg(data, colours, min_height=int(smallest), min_width=int(smallest), strict=True)
    except ValueError as error:
        if _HARMLESS.search(str(error)) or "color conversion" in str(error):
            return None
        raise


def _decode_png(path: Path) -> np.ndarray:
    """Pillow would cut 16-bit colour to 8 bits, and is slower."""
    data = np.fromfile(path, np.uint8)
    array = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if array is None:
        raise ValueError("the PNG is cut short or damaged")
    return cv2.cvtColor(array, cv2.COLOR_BGR2RGB if array.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, dst=array)


def _pillow_array(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I") or image.mode == "F":
        array = np.array(image)
        return array.astype(array.dtype.newbyteorder("="), copy=False)[..., None]
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))


def _upright(array: np.ndarray, turn: int) -> Values:
    if turn > 4:
        array = np.atleast_3d(cv2.transpose(array))
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(turn)
    if flip is not None:
        array = np.atleast_3d(cv2.flip(array, flip))
    return Values.with_alpha(array) if array.shape[2] == 4 else Values(array)
