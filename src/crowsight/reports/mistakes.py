"""Close-ups of the worst misses and the most confident false alarms."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.threads import map_ahead
from crowsight.evaluation.account import Evaluation
from crowsight.evaluation.rows import Rows
from crowsight.evaluation.tide import ERROR_TYPES
from crowsight.images.header import is_windowed
from crowsight.images.pixels import PAD_VALUE
from crowsight.images.read import read_frame
from crowsight.reports.page import picture

_SHOWN = 24
_PER_IMAGE = 3
_SIDE = 256
_LEAST_VIEW = 48
"""Source pixels across a crop: a 10 px object is enlarged to about 50."""
_LABEL, _DETECTION = (0, 230, 120), (255, 70, 200)
_WHY_FALSE = {
    "Cls": "on an object of another class",
    "Loc": "badly placed",
    "Both": "beside an object of another class",
    "Dupe": "a duplicate",
    "Bkg": "on background",
}


@dataclass
class Mistake:
    frame: int
    xyxy: np.ndarray
    is_miss: bool
    what: str
    file_name: str = ""
    link: str = ""
    """The image, relative to the report."""
    picture: str = ""
    """Empty when the image cannot be read."""

    @property
    def place(self) -> str:
        x1, y1, x2, y2 = self.xyxy
        return f"{x2 - x1:.0f} × {y2 - y1:.0f} px at {x1:.0f}, {y1:.0f}"


def worst_mistakes(evaluation: Evaluation, report: Path) -> tuple[list[Mistake], list[Mistake]]:
    """Misses, where the worst is the largest that nothing came near, and false alarms, by falling score."""
    matching, errors, counts = evaluation.matching, evaluation.errors, evaluation.counts
    objects, detections, names = matching.objects, matching.detections, matching.truth.names

    unfound = np.flatnonzero(objects.is_object & (counts.finder < 0))
    unfound = unfound[np.lexsort((-objects.size[unfound], ~errors.is_missed[unfound]))]
    misses = []
    for row in _varied(unfound, objects):
        why = "nothing near" if errors.is_missed[row] else "misplaced" if errors.is_unfound[row] else "scored too low"
        misses.append(Mistake(objects.frame[row], objects.xyxy[row], True, f"{names[objects.label[row]]}, {why}"))

    false = np.flatnonzero(errors.is_false & ~matching.is_hit)
    alarms = []
    for row in _varied(false[np.argsort(-detections.score[false], kind="stable")], detections):
        what = (
            f"{names[detections.label[row]]} {detections.score[row]:.2f}, {_WHY_FALSE[ERROR_TYPES[errors.kind[row]]]}"
        )
        alarms.append(Mistake(detections.frame[row], detections.xyxy[row], False, what))

    def illustrate(frame: int) -> None:
        _illustrate(evaluation, frame, [each for each in misses + alarms if each.frame == frame], report)

    list(map_ahead(illustrate, {each.frame for each in misses + alarms}, threads=2))
    return misses, alarms


def _varied(rows: np.ndarray, boxes: Rows) -> list[int]:
    """The first rows, but few of any one image as long as other images have some."""
    seen: Counter[int] = Counter()
    chosen, spare = list[int](), list[int]()
    for row in rows:
        seen[boxes.frame[row]] += 1
        (chosen if seen[boxes.frame[row]] <= _PER_IMAGE else spare).append(row)
        if len(chosen) == _SHOWN:
            break
    return [*chosen, *spare][:_SHOWN]


def _illustrate(evaluation: Evaluation, index: int, mistakes: list[Mistake], report: Path) -> None:
    matching = evaluation.matching
    frame = matching.truth.frames[index]
    labelled = matching.objects.xyxy[(matching.objects.frame == index) & matching.objects.is_object]
    detected = matching.detections.xyxy[(matching.detections.frame == index) & evaluation.counts.is_kept]
    photo = None
    for mistake in mistakes:
        mistake.file_name = frame.file_name
        if frame.path is None:
            continue
        mistake.link = "./" + quote(os.fsencode(os.path.relpath(frame.path.resolve(), report.resolve().parent)))
        view = int(max(_LEAST_VIEW, 2.5 * (mistake.xyxy[2:] - mistake.xyxy[:2]).max()))
        view = min(view, max(frame.width, frame.height, _LEAST_VIEW))
        last = np.maximum(np.array([frame.width, frame.height]) - view, 0)
        corner = np.clip((mistake.xyxy[:2] + mistake.xyxy[2:] - view) / 2, 0, last).astype(int)
        try:
            if is_windowed(frame.path):
                pixels = read_frame(_block(frame, corner, view)).array
            else:
                photo = read_frame(frame).array if photo is None else photo
                pixels = photo[corner[1] : corner[1] + view, corner[0] : corner[0] + view]
        except CrowsightError:
            continue  # Scoring results needs no pixels, so a broken image costs only its picture.
        crop = _enlarged(pixels, view)
        own = (_LABEL if mistake.is_miss else _DETECTION, mistake.xyxy[None], 2)
        for colour, boxes, thickness in ((_LABEL, labelled, 1), (_DETECTION, detected, 1), own):
            # Outlines lie just outside their boxes, so that they hide nothing of a tiny object.
            outlines = (boxes - np.tile(corner, 2)) * _SIDE / view + [-2, -2, 1, 1]
            for x1, y1, x2, y2 in outlines.clip(-_SIDE, 2 * _SIDE).round().astype(int).tolist():
                cv2.rectangle(crop, (x1, y1), (x2, y2), colour, thickness)
        mistake.picture = picture(crop)


def _block(frame: Frame, corner: np.ndarray, view: int) -> Frame:
    left, top = (corner + (frame.origin or (0, 0))).tolist()
    return replace(frame, origin=(left, top), width=min(view, frame.width), height=min(view, frame.height))


def _enlarged(pixels: np.ndarray, view: int) -> np.ndarray:
    height, width = (max(round(side * _SIDE / view), 1) for side in pixels.shape[:2])
    crop = np.full((_SIDE, _SIDE, 3), PAD_VALUE, np.uint8)
    method = cv2.INTER_CUBIC if view < _SIDE else cv2.INTER_AREA
    crop[:height, :width] = cv2.resize(pixels, (width, height), interpolation=method)
    return crop
