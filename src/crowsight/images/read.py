"""The one way from an image file to pixels."""

from pathlib import Path

import cv2
from PIL import Image

from crowsight.core.card import Bands
from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.images.pixels import Pixels

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"})
RGB = Bands()


def image_size(path: Path) -> tuple[int, int]:
    """Width and height of the upright image, from its header alone."""
    try:
        with Image.open(path) as image:
            turned = image.getexif().get(274, 1) > 4
            return (image.height, image.width) if turned else image.size
    except OSError as error:
        raise CrowsightError(f"{path} is not a readable image: {error}") from error


def read_image(path: Path, bands: Bands = RGB) -> Pixels:
    array = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    if array is None:
        raise CrowsightError(f"{path} is not a readable image.")
    return Pixels(array)


def read_frame(frame: Frame, bands: Bands = RGB) -> Pixels:
    if frame.path is None:
        raise CrowsightError(f"The labels name the image {frame.file_name}, but it was not found.")
    return read_image(frame.path, bands)
