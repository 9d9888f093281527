"""Arithmetic on arrays of `x1 y1 x2 y2`. Arguments broadcast: pass `a[:, None]` and `b` for every pair."""

from typing import TypeVar

import numpy as np

Length = TypeVar("Length", int, np.ndarray)

OUTWARDS = np.array([-1, -1, 1, 1], np.int16)
"""The direction in which each coordinate grows a box. So narrow a type leaves that of the other operand as it is."""


def centres_of(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:4]) / 2


def corners_of(xyxy: np.ndarray) -> np.ndarray:
    """Eight numbers: x and y of each corner, clockwise from the top left."""
    return xyxy[..., [0, 1, 2, 1, 2, 3, 0, 3]]


def area(xyxy: np.ndarray) -> np.ndarray:
    """Areas; 0 for an inverted box."""
    return np.maximum(xyxy[..., 2] - xyxy[..., 0], 0) * np.maximum(xyxy[..., 3] - xyxy[..., 1], 0)


def clip(xyxy: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The part of each box inside the window; a box outside it collapses onto its edge."""
    return np.clip(xyxy, window[..., [0, 1, 0, 1]], window[..., [2, 3, 2, 3]])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Areas of overlap."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union; 0 where both boxes are empty."""
    shared = intersection(a, b)
    return ratio(shared, area(a) + area(b) - shared)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and 0 where there is no whole."""
    return part / np.where(whole > 0, whole, np.inf).astype(np.result_type(whole, np.float32), copy=False)


def round_up(length: Length, divisor: int) -> Length:
    return -(-length // divisor) * divisor


def expand_ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unroll many integer ranges at once. Returns, for each member, the index of its range and its value."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
