"""What becomes of a box that a window cuts."""

import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.geometry import area, clip


def is_labelled(whole: np.ndarray, fragment: np.ndarray, min_visibility: float) -> np.ndarray:
    """Whether enough of each box is left to teach it as an object."""
    over_a_pixel = (fragment[:, 2] - fragment[:, 0] > 1) & (fragment[:, 3] - fragment[:, 1] > 1)
    return over_a_pixel & (area(fragment) >= min_visibility * area(whole))


def scale_boxes(xyxy: np.ndarray, sides: np.ndarray, scaled_sides: np.ndarray) -> np.ndarray:
    """Boxes of frames that were resized from `sides` to `scaled_sides`, clipped to their frames."""
    return np.clip(xyxy * np.tile(scaled_sides / sides, 2), 0, np.tile(scaled_sides, 2))


def cut_boxes(boxes: Boxes, window: np.ndarray, min_visibility: float) -> Boxes:
    """The boxes in a window, in its own coordinates. A fragment too small to label becomes an ignore region.

    Each box may have a window of its own. Columns are left behind: an area or a polygon does not describe a cut box.
    """
    fragments = clip(boxes.xyxy, window)
    inside = area(fragments) > 0
    shifted = (fragments - window[..., [0, 1, 0, 1]])[inside]
    fragments, ignore = fragments[inside], boxes.ignore[inside]
    ignore[(ignore == Ignore.NONE) & ~is_labelled(boxes.xyxy[inside], fragments, min_visibility)] = Ignore.REGION
    return Boxes(shifted, boxes.labels[inside], boxes.scores[inside], names=boxes.names, ignore=ignore)
