"""Windows over an image too large for one pass."""

import math

import numpy as np

_ALIGNMENT = 64
"""A window that starts at a multiple of the network's stride sees what a single pass would see there."""


def lay_windows(size: tuple[int, int], largest: tuple[int, int], overlap: int) -> np.ndarray:
    """`x1 y1 x2 y2` of the fewest windows that overlap by `overlap`, shape (rows, columns, 4)."""
    columns, rows = (_spans(length, most, overlap) for length, most in zip(size, largest, strict=True))
    return np.stack(np.broadcast_arrays(columns[:, 0], rows[:, :1], columns[:, 1], rows[:, 1:]), axis=-1)


def _spans(length: int, most: int, overlap: int) -> np.ndarray:
    inner = max(length - overlap, 1)
    step = math.ceil(inner / math.ceil(inner / (most - overlap)) / _ALIGNMENT) * _ALIGNMENT
    starts = np.arange(0, inner, step)
    return np.stack([starts, np.minimum(starts + step + overlap, length)], axis=1)
