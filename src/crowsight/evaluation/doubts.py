"""Signs that results were misread, which would otherwise show only as a low score."""

from dataclasses import replace

import numpy as np

from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import area
from crowsight.evaluation.matching import Matching
from crowsight.evaluation.pairs import overlapping_pairs
from crowsight.evaluation.rows import Rows

_FRAMES_TRIED = 100
_HIGH_CUT = 0.15
_ENOUGH_TO_TELL = 3


def doubts(matching: Matching) -> list[str]:
    """Notes on a file of results. Raises if its boxes plainly follow another convention."""
    found = matching.found
    if not len(found.boxes):
        return [f"{found.source} holds no detections for these images."]
    notes = []
    if (lowest := found.boxes.scores.min()) >= _HIGH_CUT:
        notes.append(
            f"The lowest score in {found.source} is {lowest:.2f}, so the results were cut at a high threshold. "
            "AP and recall come out too low. For scoring, predict with --min-score 0.01."
        )
    pairs, is_object = matching.pairs, matching.objects.is_object
    close = (pairs.overlap >= 0.5) & is_object[pairs.object]
    located = len(np.unique(pairs.object[close]))
    if 2 * located <= min(is_object.sum(), len(matching.detections)):
        _check_convention(matching)
    if not located:
        notes.append(
            "No detection overlaps an object by half. Check that the boxes are in pixels of the original image, "
            "not normalised or resized, and that they follow the format's convention: COCO's is x, y, width, height."
        )
    elif located >= 10 and matching.is_hit.sum() < located / 10:
        notes.append("The detections lie on objects, but nearly all have another class. Check the class numbering.")
    return notes


def _check_convention(matching: Matching) -> None:
    objects, detections = matching.objects[matching.objects.is_object], Rows.of(matching.found)
    frames = np.intersect1d(objects.frame, detections.frame)
    frames = frames[:: max(len(frames) // _FRAMES_TRIED, 1)]
    objects, detections = objects[np.isin(objects.frame, frames)], detections[np.isin(detections.frame, frames)]

    def located(xyxy: np.ndarray) -> int:
        pairs = overlapping_pairs(replace(detections, xyxy=xyxy, area=area(xyxy)), objects)
        return len(np.unique(pairs.object[pairs.overlap >= 0.5]))

    corner, far = detections.xyxy[:, :2], detections.xyxy[:, 2:]
    half = np.tile(far - corner, 2) / 2
    readings = {
        "corners (x1, y1, x2, y2) where x, y, width, height belong": np.hstack([corner, far - corner]),
        "x, y, width, height where corners (x1, y1, x2, y2) belong": np.hstack([corner, corner + far]),
        "centres (cx, cy, width, height) where the top left corner belongs": detections.xyxy - half,
        "top left corners where centres belong": detections.xyxy + half,
        "y before x": detections.xyxy[:, [1, 0, 3, 2]],
    }
    counts = {reading: located(xyxy) for reading, xyxy in readings.items()}
    best, as_read = max(counts, key=counts.__getitem__), located(detections.xyxy)
    if counts[best] >= max(2 * as_read + _ENOUGH_TO_TELL, min(len(objects), len(detections)) / 4):
        raise CrowsightError(
            f"The boxes in {matching.found.source} look like another convention: {best}. Read that way they lie on "
            f"{counts[best]:,} of {len(objects):,} objects tried; as they are, on {as_read:,}. Convert them."
        )
