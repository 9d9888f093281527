"""What a model needs of a runtime, and how pixels go in and boxes come out."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from crowsight.core.geometry import round_up
from crowsight.images.pixels import PAD_VALUE
from crowsight.inference.fast_path import Traits

_MAPS_ALIVE = 3
_LEAST_FRAME = 1 << 23
"""A 4K frame always takes one pass."""


class Network(Protocol):
    """A detector in some runtime. Several threads may call it at once."""

    traits: Traits
    description: str
    """The runtime and precision, in words for the user."""
    batch_pixels: int
    """How many pixels of small images to run at once."""
    max_pixels: int
    """A larger frame would not fit in memory, and goes through windows."""
    most_lanes: int
    """How many frames of a stream are best run side by side."""

    def __call__(self, images: np.ndarray, min_score: float, lanes: int = 1) -> np.ndarray:
        """From uint8 images (batch, height, width, bands) to the rows of `Detector.decode`, in one of `lanes`."""


def pixels_that_fit(traits: Traits, value_bytes: int, memory_bytes: float = 1e9) -> int:
    """The largest frame that takes one pass. It never follows free memory, which would make results vary."""
    return max(int(memory_bytes / (_MAPS_ALIVE * traits.values * value_bytes)), _LEAST_FRAME)


def padded_batch(arrays: Sequence[np.ndarray], divisor: int, least_side: int = 0) -> np.ndarray:
    """Stack images, padded at the right and bottom to one size that `divisor` divides."""
    height, width = (round_up(max(least_side, *(array.shape[axis] for array in arrays)), divisor) for axis in (0, 1))
    if len(arrays) == 1 and arrays[0].shape[:2] == (height, width):
        return np.ascontiguousarray(arrays[0])[None]
    batch = np.empty((len(arrays), height, width, arrays[0].shape[2]), np.uint8)
    for image, array in zip(batch, arrays, strict=True):
        rows, columns = array.shape[:2]
        image[:rows, :columns] = array
        image[:rows, columns:] = image[rows:] = PAD_VALUE
    return batch
