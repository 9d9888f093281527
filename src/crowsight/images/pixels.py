"""Pixels as the network sees them."""

from collections.abc import Callable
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


def resize(pixels: Pixels, width: int, height: int, average: bool = True) -> Pixels:
    """Resample, averaging where it shrinks so that small objects do not alias away."""
    array, valid = pixels
    if array.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if average and width < array.shape[1] else cv2.INTER_LINEAR
    array = by_channel_groups(array, lambda group: cv2.resize(group, (width, height), interpolation=method))
    if valid is not None:
        valid = cv2.resize(valid.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    return Pixels(array, valid)


def by_channel_groups(array: np.ndarray, resample: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Resample any number of channels, which OpenCV does four at a time."""
    groups = [np.atleast_3d(resample(array[..., first : first + 4])) for first in range(0, array.shape[2], 4)]
    return groups[0] if len(groups) == 1 else np.concatenate(groups, axis=2)
