"""TIDE (Bolya et al., 2020): the AP50 that would be gained by fixing each type of error alone."""

import numpy as np

from crowsight.evaluation.bands import Band
from crowsight.evaluation.matching import Matching
from crowsight.evaluation.pairs import firsts, match_greedily
from crowsight.evaluation.precision import Curves, running_total

ERROR_TYPES = ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss")
TOTALS = ("FalsePos", "FalseNeg")
CLS, LOC, BOTH, DUPE, BKG, HIT = range(6)

_FOREGROUND, _BACKGROUND = 0.5, 0.1
_RECALLS = tuple(np.arange(101) / 100)


class Tide:
    """Gives each detection a `kind` and, for hits and for Cls and Loc errors, the `target` that it is meant for."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        objects, detections, pairs = matching.objects, matching.detections, matching.pairs
        with_object = objects.is_object[pairs.object]
        own = pairs[with_object & matching.same_class].best_first()
        own_best, own_iou = own.leaders(len(detections))
        other_best, other_iou = pairs[with_object & ~matching.same_class].best_first().leaders(len(detections))
        close = own[own.overlap >= _FOREGROUND]
        hits = close[match_greedily(close, reusable=np.zeros(len(objects), bool))]

        rules = {
            LOC: (own_iou >= _BACKGROUND) & (own_iou <= _FOREGROUND),
            CLS: other_iou >= _FOREGROUND,
            DUPE: own_iou >= _FOREGROUND,
            BKG: np.maximum(own_iou, other_iou) <= _BACKGROUND,
        }
        self.kind = np.select(list(rules.values()), list(rules), BOTH).astype(np.int8)
        self.target = np.select([self.kind == LOC, self.kind == CLS], [own_best, other_best], -1)
        self.kind[hits.detection], self.target[hits.detection] = HIT, hits.object

        self.is_false = self.kind != HIT
        self.is_false[pairs.detection[~with_object & matching.same_class & (pairs.overlap > _FOREGROUND)]] = False
        self.is_unfound = objects.is_object
        self.is_unfound[hits.object] = False
        # Of the errors that are meant for one unfound object, only the most confident would become its hit.
        near = np.flatnonzero(np.append(self.is_unfound, False)[self.target])
        near = near[np.lexsort((detections.source[near], -detections.score[near], self.target[near]))]
        mendable = near[firsts(self.target[near])]
        self.is_missed = self.is_unfound.copy()
        self.is_missed[self.target[mendable]] = False

        self._objects = self._per_class(objects.is_object)
        self._score_rank = np.unique(-detections.score, return_inverse=True)[1]
        self._rank(np.concatenate([hits.detection, mendable]))

    def gains(self, band: Band | None = None) -> dict[str, float]:
        """The gain from fixing each type of error, and each of the `TOTALS`; with a band, only its errors are fixed."""
        of_objects, of_detections = self._members(band)
        hits, false = self.kind[self._true] == HIT, np.ones(len(self._false), bool)
        fixable_true, fixable_false = of_detections[self._true], of_detections[self._false]
        true_kind, false_kind = self.kind[self._true], self.kind[self._false]

        def gain(hits: np.ndarray = hits, false: np.ndarray = false, unlabelled: np.ndarray | int = 0) -> float:
            return self._ap(self._fixed_places, hits, false, self._objects - unlabelled) - self._base

        gains = {
            name: gain(hits | (fixable_true & (true_kind == kind)), ~(fixable_false & (false_kind == kind)))
            for kind, name in enumerate(ERROR_TYPES[:HIT])
        }
        gains["Miss"] = gain(unlabelled=self._per_class(self.is_missed & of_objects))
        return {name: max(value, 0.0) for name, value in gains.items()} | {
            "FalsePos": gain(false=~fixable_false),
            "FalseNeg": gain(unlabelled=self._per_class(self.is_unfound & of_objects)),
        }

    def counts(self) -> dict[str, int]:
        """How often each error occurs, at any score."""
        false = np.bincount(self.kind[self.is_false], minlength=HIT).tolist()
        counts = [*false, self.is_missed.sum(), sum(false), self.is_unfound.sum()]
        return dict(zip((*ERROR_TYPES, *TOTALS), map(int, counts), strict=True))

    def _members(self, band: Band | None) -> tuple[np.ndarray, np.ndarray]:
        """An error belongs to the band of the object that it is meant for, or else to its own."""
        if band is None:
            return np.ones(len(self.is_missed), bool), np.ones(len(self.kind), bool)
        return band.objects, np.where(self.target >= 0, np.append(band.objects, False)[self.target], band.detections)

    def _rank(self, true: np.ndarray) -> None:
        """Sort the false detections and the true or mendable ones once, so that each fix is only a mask."""
        detections, false = self._matching.detections, np.flatnonzero(self.is_false)
        labels = self._matching.objects.label[self.target[true]]
        false_keys = self._keys(false, detections.label[false], last=False)
        order = np.argsort(false_keys, kind="stable")
        self._false, false_keys = false[order], false_keys[order]
        self._class_starts = np.searchsorted(detections.label[self._false], np.arange(len(self._objects) + 1))
        # As in tidecv: equal scores keep their order at first, but after a fix, errors come before hits.
        is_hit = self.kind[true] == HIT
        keys, fixed_keys = self._keys(true, labels, last=False), self._keys(true, labels, last=is_hit)
        order = np.argsort(fixed_keys)
        self._true, self._true_labels = true[order], labels[order]
        self._fixed_places = np.searchsorted(false_keys, fixed_keys[order])
        places = np.searchsorted(false_keys, keys[order])
        self._base = self._ap(places, is_hit[order], np.ones(len(false), bool), self._objects)

    def _keys(self, rows: np.ndarray, labels: np.ndarray, last: np.ndarray | bool) -> np.ndarray:
        """One integer that sorts by class, falling score, `last`, and the order of the results."""
        span = len(self._matching.found.boxes)
        return ((labels * span + self._score_rank[rows]) * 2 + last) * span + self._matching.detections.source[rows]

    def _ap(self, places: np.ndarray, hits: np.ndarray, false: np.ndarray, objects: np.ndarray) -> float:
        earlier, labels = running_total(false), self._true_labels[hits]
        false_before = earlier[places[hits]] - earlier[self._class_starts][labels]
        precision = Curves(labels, false_before, objects).average_precision(_RECALLS)
        # A class leaves the mean if it has no labels, or if the fix left it with neither objects nor detections.
        scored = (self._objects > 0) & ((objects > 0) | (np.diff(earlier[self._class_starts]) > 0))
        return float(precision[scored].mean()) if scored.any() else 1.0

    def _per_class(self, objects: np.ndarray) -> np.ndarray:
        return np.bincount(self._matching.objects.label[objects], minlength=self._matching.classes)
