"""What a user who keeps the detections above one threshold gets: confusions, counts and accuracies."""

from dataclasses import dataclass

import numpy as np

from crowsight.evaluation.matching import Matching
from crowsight.evaluation.pairs import match_greedily
from crowsight.evaluation.protocols import IOU_THRESHOLDS


@dataclass(frozen=True)
class Rates:
    """None where there is nothing to take a share of."""

    precision: float | None
    recall: float | None
    F1: float | None


class Counts:
    """Hits at IoU 0.5 are paired first; what is left pairs up across classes, as a confusion."""

    def __init__(self, matching: Matching, threshold: float) -> None:
        objects, detections, pairs = matching.objects, matching.detections, matching.pairs
        self._objects, self.threshold = objects, threshold
        self.is_kept = (detections.score.astype(np.float32) >= threshold) & (matching.is_hit | (matching.taken < 0))
        """For each detection, whether it reaches the threshold and is not on something ignored."""
        hits = np.flatnonzero(self.is_kept & matching.is_hit)
        self.finder = np.full(len(objects), -1)
        """For each object, the detection of any class that is paired with it, or -1."""
        self.finder[matching.taken[hits]] = hits

        is_free = objects.is_object & (self.finder < 0)
        is_spare = self.is_kept & ~matching.is_hit
        close = ~matching.same_class & (pairs.overlap >= IOU_THRESHOLDS[0])
        left = pairs[close & is_spare[pairs.detection] & is_free[pairs.object]]
        left = left[np.lexsort((-left.overlap, left.detection, -detections.score[left.detection]))]
        confused = left[match_greedily(left, reusable=np.zeros(len(objects), bool))]
        self.finder[confused.object] = confused.detection
        is_spare[confused.detection] = False

        background = matching.classes
        self._called = np.append(detections.label, background)[self.finder]
        self.confusion = np.zeros((background + 1, background + 1), np.int64)
        """Rows are the labelled class and columns the detected one; the last of each is background."""
        np.add.at(self.confusion, (objects.label[objects.is_object], self._called[objects.is_object]), 1)
        np.add.at(self.confusion, (background, detections.label[is_spare]), 1)
        self.objects_per_image = np.bincount(objects.frame[objects.is_object], minlength=len(matching.truth))
        self.detections_per_image = np.bincount(detections.frame[self.is_kept], minlength=len(matching.truth))
        self.errors = self.detections_per_image - self.objects_per_image

    def rates(self, label: int | None = None) -> Rates:
        """Of one class, or of all classes pooled."""
        chosen = slice(-1) if label is None else slice(label, label + 1)
        hits = self.confusion.diagonal()[chosen].sum()
        detections, objects = self.confusion[:, chosen].sum(), self.confusion[chosen].sum()
        return Rates(share(hits, detections), share(hits, objects), share(2 * hits, detections + objects))

    def count_error(self) -> dict[str, float]:
        """Of the number of detections against the number of objects in an image."""
        errors = self.errors
        return {
            "MAE": float(abs(errors).mean()),
            "RMSE": float((errors**2).mean() ** 0.5),
            "bias": float(errors.mean()),
        }

    def accuracies(self, members: np.ndarray | bool = True) -> dict[str, float | None]:
        """The share of these objects that were located, and the share of the located that got the right class."""
        objects = self._objects.is_object & members
        located = objects & (self.finder >= 0)
        classified = located & (self._called == self._objects.label)
        return {"located": share(located.sum(), objects.sum()), "classified": share(classified.sum(), located.sum())}

    def justified(self) -> float | None:
        """The share of the detections that are paired with an object of any class."""
        return share(self.confusion[:-1, :-1].sum(), self.is_kept.sum())


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
