"""Left, top, width and height, as COCO and VisDrone write a box."""

import numpy as np


def to_xywh(xyxy: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = xyxy.T
    return np.column_stack([x1, y1, x2 - x1, y2 - y1])


def from_xywh(xywh: np.ndarray) -> np.ndarray:
    x, y, width, height = xywh.T
    return np.column_stack([x, y, x + width, y + height])
