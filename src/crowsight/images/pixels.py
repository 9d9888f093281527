"""Pixels as the network sees them."""

from typing import NamedTuple

import cv2
import numpy as np

PAD_VALUE = 114
"""What padding and masked pixels hold."""


class Pixels(NamedTuple):
    array: np.ndarray
    """uint8, shape (height, width, channels), upright; RGB for photos."""
    valid: np.ndarray | None = None
    """False where alpha or nodata hides a pixel; None when nothing is hidden."""


def scaled_size(width: int, height: int, factor: float) -> tuple[int, int]:
    return max(round(width * factor), 1), max(round(height * factor), 1)


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resample, averaging where it shrinks so that small objects do not alias away."""
    array, valid = pixels
    if array.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width < array.shape[1] else cv2.INTER_LINEAR
    # OpenCV averages at most four channels at a time.
    groups = [
        cv2.resize(array[..., first : first + 4], (width, height), interpolation=method).reshape(height, width, -1)
        for first in range(0, array.shape[2], 4)
    ]
    if valid is not None:
        valid = cv2.resize(valid.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    return Pixels(groups[0] if len(groups) == 1 else np.concatenate(groups, axis=2), valid)
