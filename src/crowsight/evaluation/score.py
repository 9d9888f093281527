"""Average precision and recall."""

from dataclasses import dataclass

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.evaluation.matching import Matches, Matching
from crowsight.evaluation.precision import Curves, running_total
from crowsight.evaluation.protocols import IOU_THRESHOLDS

MOST_TALLIES = 4
"""At once, on threads. Each is large in memory."""
_IOU_75 = 5


@dataclass(frozen=True)
class Scores:
    """Fractions from 0 to 1. `AP` and `AR` average IoU 0.50 to 0.95; `recall50` is the recall at IoU 0.5."""

    AP: float
    AP50: float
    AP75: float
    AR: float
    recall50: float
    objects: int


def score(truth: Dataset, found: Dataset, protocol: str | None = None, max_detections: int | None = None) -> Scores:
    """The headline scores of results that have the same frames and class names as the labels."""
    return Tally(Matching(truth, found, protocol, max_detections)).mean()


class Tally:
    """Each class's curve at each IoU threshold.

    Objects and detections count as often as their weights say: 0 or 1 selects a size band, more repeats an image.
    A detection that took an object shares that object's fate.
    """

    def __init__(
        self,
        matching: Matching,
        matches: Matches | None = None,
        object_weights: np.ndarray | int = 1,
        detection_weights: np.ndarray | int = 1,
    ) -> None:
        objects, detections, classes = matching.objects, matching.detections, matching.classes
        matches = matches or matching.matches
        levels = len(IOU_THRESHOLDS)
        object_weights = matching.counted * np.asarray(object_weights, np.int64)
        detection_weights = np.broadcast_to(detection_weights, len(detections))
        weighed = np.flatnonzero(object_weights)
        self.objects = np.bincount(objects.label[weighed], object_weights[weighed], classes).astype(np.int64)

        # Before a match stand all earlier detections of its class; those that are no matches themselves are false.
        label = detections.label[matches.detection]
        curve = matches.level * classes + label
        earlier, matched = running_total(detection_weights), running_total(detection_weights[matches.detection])
        class_start = earlier[np.searchsorted(detections.label, np.arange(classes))]
        curve_start = matched[np.searchsorted(curve, np.arange(levels * classes))]
        false_before = earlier[matches.detection] - class_start[label] - (matched[:-1] - curve_start[curve])
        credit = (object_weights * objects.is_object)[matches.object]
        self.curves = Curves(curve.repeat(credit), false_before.repeat(credit), np.tile(self.objects, levels))
        self._precision = self.curves.average_precision(matching.protocol.integration).reshape(levels, classes)
        self._recall = self.curves.recall().reshape(levels, classes)

        self._class_weights = np.sign(self.objects)
        if matching.protocol.weighs_classes:
            one_per_image = weighed[np.unique((objects.frame * classes + objects.label)[weighed], return_index=True)[1]]
            self._class_weights = np.bincount(objects.label[one_per_image], object_weights[one_per_image], classes)

    def mean(self) -> Scores:
        """Over the classes that have objects; all 0 if none has."""
        weights, total = self._class_weights, max(self._class_weights.sum(), 1)
        return _scores(self._precision @ weights / total, self._recall @ weights / total, self.objects.sum())

    def of_class(self, label: int) -> Scores | None:
        objects = self.objects[label]
        return _scores(self._precision[:, label], self._recall[:, label], objects) if objects else None


def _scores(precision: np.ndarray, recall: np.ndarray, objects: int) -> Scores:
    values = precision.mean(), precision[0], precision[_IOU_75], recall.mean(), recall[0]
    ap, ap50, ap75, ar, recall50 = map(float, values)
    return Scores(ap, ap50, ap75, ar, recall50, int(objects))
