"""Boxes on a picture, drawn so that the objects stay visible."""

import cv2
import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.geometry import OUTWARDS

# Saturated colours that land and sea seldom have.
_COLOURS = (
    (255, 230, 0), (255, 60, 220), (0, 255, 255), (255, 120, 0), (110, 255, 40),
    (255, 50, 50), (170, 140, 255), (255, 255, 255), (70, 170, 255), (255, 180, 190),
)  # fmt: skip
_BLACK = (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SMALL_SIDE = 48
_ROOM_FOR_A_LABEL = 200
_LONGEST_NAME = 24


def draw_boxes(rgb: np.ndarray, boxes: Boxes) -> np.ndarray:
    """A copy of the picture with an outline round each box, and the count of each class in a corner.

    Outlines lie outside their boxes and never cover a small object. A label is drawn only where there is room.
    """
    picture, taken = rgb.copy(), np.zeros(rgb.shape[:2], bool)
    line = max(round(max(rgb.shape[:2]) / 1500), 1)
    boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
    objects = np.clip(np.rint(boxes.xyxy), 0, np.tile(rgb.shape[1::-1], 2)).astype(int)
    # The outline of a speck keeps a size that still shows when the picture is fitted to a screen.
    gaps = np.maximum((8 * line - (objects[:, 2:] - objects[:, :2])) // 2, 1) + line
    outlines = objects + np.tile(gaps, 2) * OUTWARDS
    colours = [_colour(label) for label in boxes.labels]
    for (x1, y1, x2, y2), colour in zip(outlines.tolist(), colours, strict=True):
        for inset in range(-1, line):
            corners = (x1 + inset, y1 + inset), (x2 - 1 - inset, y2 - 1 - inset)
            cv2.rectangle(picture, *corners, _BLACK if inset < 0 else colour)
    sides = boxes.sides.max(axis=1, initial=0)
    small = sides <= _SMALL_SIDE
    for x1, y1, x2, y2 in objects[small]:
        picture[y1:y2, x1:x2] = rgb[y1:y2, x1:x2]
    for x1, y1, x2, y2 in np.maximum(outlines[sides <= _ROOM_FOR_A_LABEL], 0):
        taken[y1:y2, x1:x2] = True

    size = 0.3 + 0.1 * line
    _draw_legend(picture, taken, boxes, 1.5 * size)
    for row, (x1, y1, x2, y2) in enumerate(outlines.tolist()):
        colour_tells = len(boxes.names) <= (len(_COLOURS) if small[row] else 1)
        name = "" if colour_tells else f"{_name(boxes, boxes.labels[row])} "
        tag = _tag(f"{name}{boxes.scores[row]:.2f}", colours[row], size)
        height, width = tag.shape[:2]
        _place(picture, taken, tag, [(x1, y1 - height), (x1, y2), (x2, y1), (x1 - width, y1), (x1 + line, y1 + line)])
    return picture


def _draw_legend(picture: np.ndarray, taken: np.ndarray, boxes: Boxes, size: float) -> None:
    for label, count in zip(*np.unique(boxes.labels, return_counts=True), strict=True):
        tag = _tag(f"{_name(boxes, label)}: {count}", _colour(label), size)
        rows, right = range(0, picture.shape[0], tag.shape[0]), picture.shape[1] - tag.shape[1]
        _place(picture, taken, tag, [(x, y) for x in (0, right) for y in rows])


def _place(picture: np.ndarray, taken: np.ndarray, tag: np.ndarray, corners: list[tuple[int, int]]) -> None:
    """Put the tag at the first corner where it fits and hides nothing, if there is one."""
    for x, y in corners:
        spot = np.s_[y : y + tag.shape[0], x : x + tag.shape[1]]
        if min(x, y) >= 0 and taken[spot].shape == tag.shape[:2] and not taken[spot].any():
            picture[spot], taken[spot] = tag, True
            return


def _tag(text: str, colour: tuple[int, int, int], size: float) -> np.ndarray:
    width = cv2.getTextSize(text, _FONT, size, 1)[0][0]
    (_, height), descent = cv2.getTextSize("ly", _FONT, size, 1)  # One height for all, whatever their letters.
    tag = np.full((height + descent + 2, width + 4, 3), colour, np.uint8)
    return cv2.putText(tag, text, (2, height + 1), _FONT, size, _BLACK, 1, cv2.LINE_AA)


def _name(boxes: Boxes, label: int) -> str:
    return boxes.names[label][:_LONGEST_NAME] if 0 <= label < len(boxes.names) else str(label)


def _colour(label: int) -> tuple[int, int, int]:
    return _COLOURS[label % len(_COLOURS)]
