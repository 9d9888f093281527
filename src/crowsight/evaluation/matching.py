"""Which detection finds which object: done once, and shared by every score and breakdown."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crowsight.core.boxes import ANY_CLASS, Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import area
from crowsight.evaluation.pairs import Pairs, firsts, match_greedily, overlapping_pairs
from crowsight.evaluation.protocols import IOU_THRESHOLDS, choose_cap, choose_protocol
from crowsight.evaluation.region_mask import under_regions
from crowsight.evaluation.rows import Rows


@dataclass(frozen=True)
class Matches:
    """Detections with the object that each took, sorted by IoU threshold and then by detection."""

    level: np.ndarray
    """The index into `IOU_THRESHOLDS`."""
    detection: np.ndarray
    object: np.ndarray


class Matching:
    """A dataset and a detector's results under one protocol.

    `detections` holds those within the cap, sorted by class and then by falling score. `objects` includes ignored ones.
    """

    def __init__(
        self, truth: Dataset, found: Dataset, protocol: str | None = None, max_detections: int | None = None
    ) -> None:
        if len(found) != len(truth) or found.names != truth.names:
            raise CrowsightError("Results must have the same frames and class names as the labels.")
        self.truth, self.found = truth, found
        self.classes = len(truth.names)
        self.protocol = choose_protocol(truth, protocol)
        self.cap = choose_cap(truth, self.protocol, max_detections)
        self.objects, detections = self._apply_geometry(Rows.of(truth), Rows.of(found))

        order = np.lexsort((_frame_ranks(truth)[detections.frame], -detections.score, detections.label))
        place = self._places(detections, order)
        order = order[((place < (self.cap or np.inf)) & detections.is_object)[order]]
        self.detections = detections[order]
        self.place = place[order]
        """For each detection, how many others the cap counts before it."""
        self.pairs = overlapping_pairs(self.detections, self.objects)

    @cached_property
    def matches(self) -> Matches:
        return self._listed(self._accepted)

    def matches_within(self, cap: int) -> Matches:
        """The matches under a lower cap."""
        return self._rematch(self.objects.is_object, self.place[self._candidates.detection] < cap, keep_others=False)

    def matches_preferring(self, wanted: np.ndarray) -> Matches:
        """The matches when the objects that are not wanted are ignored, and so taken only for lack of another."""
        candidates = self._candidates
        is_wanted = (wanted & self.objects.is_object)[candidates.object]
        # Only a detection with a choice can change its mind, and that affects its own frame and class alone.
        choosing = ~firsts(candidates.detection)[1:]
        upset = choosing & ~is_wanted[:-1] & (is_wanted[1:] | ~self.objects.is_object[candidates.object[1:]])
        if not upset.any():
            return self.matches
        group = (self.detections.frame * self.classes + self.detections.label)[candidates.detection]
        return self._rematch(wanted & self.objects.is_object, np.isin(group, group[1:][upset]), keep_others=True)

    @cached_property
    def taken(self) -> np.ndarray:
        """For each detection, the object that it took at IoU 0.5, or -1."""
        taken = np.full(len(self.detections), -1)
        taken[self._candidates.detection[self._accepted[0]]] = self._candidates.object[self._accepted[0]]
        return taken

    @cached_property
    def is_hit(self) -> np.ndarray:
        """Which detections found an object at IoU 0.5."""
        return np.append(self.objects.is_object, False)[self.taken]

    @cached_property
    def counted(self) -> np.ndarray:
        """Which objects are in the denominator of recall."""
        objects = self.objects
        return objects.is_object | (objects.is_zone & (objects.label != ANY_CLASS) & self.protocol.counts_crowds)

    @cached_property
    def same_class(self) -> np.ndarray:
        """Which of `pairs` are of one class, or with a region for all classes."""
        label = self.objects.label[self.pairs.object]
        return (label == self.detections.label[self.pairs.detection]) | (label == ANY_CLASS)

    @cached_property
    def _candidates(self) -> Pairs:
        """The pairs that may match, in the order in which they get their turn."""
        pairs = self.pairs[self.same_class & (self.pairs.overlap >= IOU_THRESHOLDS[0])]
        if self.protocol.best_object_only:
            in_zone = self.objects.is_zone[pairs.object]
            best, _ = pairs[~in_zone].best_first().leaders(len(self.detections))
            pairs = pairs[in_zone | (best[pairs.detection] == pairs.object)]
        return pairs[_turns(pairs, self.objects.is_object)]

    @cached_property
    def _accepted(self) -> np.ndarray:
        """Which candidates match, shape (IoU thresholds, candidates)."""
        return self._accept(self._candidates)

    def _accept(self, pairs: Pairs) -> np.ndarray:
        accepted = np.zeros((len(IOU_THRESHOLDS), len(pairs.overlap)), bool)
        reusable = ~self.objects.is_object
        for level, threshold in enumerate(IOU_THRESHOLDS):
            close = np.flatnonzero(pairs.overlap > threshold if self.protocol.strict else pairs.overlap >= threshold)
            accepted[level, close[match_greedily(pairs[close], reusable)]] = True
        return accepted

    def _rematch(self, preferred: np.ndarray, chosen: np.ndarray, keep_others: bool) -> Matches:
        rows = np.flatnonzero(chosen)
        rows = rows[_turns(self._candidates[rows], preferred)]
        accepted = self._accepted & keep_others
        accepted[:, rows] = self._accept(self._candidates[rows])
        return self._listed(accepted)

    def _listed(self, accepted: np.ndarray) -> Matches:
        level, row = np.nonzero(accepted)
        return Matches(level, self._candidates.detection[row], self._candidates.object[row])

    def _apply_geometry(self, objects: Rows, detections: Rows) -> tuple[Rows, Rows]:
        if self.protocol.masks_regions:
            detections = detections[~under_regions(detections, objects, self.truth.sizes)]
            objects = objects[~under_regions(objects, objects, self.truth.sizes) & (objects.label != ANY_CLASS)]
        if self.protocol.inclusive_pixels:
            if self.truth.format == "dota":
                objects = _as_the_devkit_reads(objects, self.truth.version)
            objects, detections = _one_pixel_larger(objects), _one_pixel_larger(detections)
        return objects, detections

    def _places(self, detections: Rows, by_class_and_score: np.ndarray) -> np.ndarray:
        if not self.protocol.cap_across_classes:
            order = by_class_and_score[np.argsort(detections.frame[by_class_and_score], kind="stable")]
            leads = firsts(detections.frame[order]) | firsts(detections.label[order])
        else:
            # Results that never were in a file have no file order; every writer would sort them by score.
            from_file = self.found.format == "results"
            order = np.arange(len(detections)) if from_file else np.lexsort((-detections.score, detections.frame))
            leads = firsts(detections.frame)
        place = np.empty(len(order), np.int64)
        place[order] = np.arange(len(order)) - np.flatnonzero(leads)[np.cumsum(leads) - 1]
        return place


def _turns(pairs: Pairs, preferred: np.ndarray) -> np.ndarray:
    """By detection; preferred objects first, then by falling overlap; of equals the later object, as in COCO."""
    return np.lexsort((-pairs.object, -pairs.overlap, ~preferred[pairs.object], pairs.detection))


def _as_the_devkit_reads(objects: Rows, version: str) -> Rows:
    """It truncates corners, takes a cut object for a difficult one, and in DOTA v1.5 takes none for difficult."""
    flagged = ~objects.is_object & (objects.label != ANY_CLASS)
    ignore = np.where(flagged, Ignore.NONE if version == "1.5" else Ignore.DIFFICULT, objects.ignore)
    return replace(objects, xyxy=np.trunc(objects.xyxy), ignore=ignore)


def _one_pixel_larger(rows: Rows) -> Rows:
    xyxy = rows.xyxy + np.array([0, 0, 1, 1])
    return replace(rows, xyxy=xyxy, area=area(xyxy))


def _frame_ranks(truth: Dataset) -> np.ndarray:
    """The order in which frames break ties of score: by id, as in COCO, where they have ids."""
    ids = [frame.id for frame in truth.frames]
    if set(map(type, ids)) in ({int}, {str}):
        return np.argsort(np.argsort(np.array(ids), kind="stable"))
    return np.arange(len(ids))
