"""What a score threshold costs and buys. All classes are pooled, and a hit needs IoU 0.5."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace

from crowsight.core.card import ModelCard
from crowsight.core.dataset import Dataset
from crowsight.evaluation.matching import Matching
from crowsight.evaluation.pairs import firsts

_WITHOUT_HITS = 0.25


@dataclass(frozen=True)
class Sweep:
    """Precision, recall and F1 of the detections that reach each score, from the highest score down."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray

    @classmethod
    def of(cls, matching: Matching) -> Self:
        judged = matching.is_hit | (matching.taken < 0)
        scores = matching.found.boxes.scores[matching.detections.source[judged]]
        order = np.argsort(-scores)
        last_of_equals = np.flatnonzero(firsts(scores[order][::-1])[::-1])
        hits, kept = np.cumsum(matching.is_hit[judged][order])[last_of_equals], last_of_equals + 1
        objects = max(matching.objects.is_object.sum(), 1)
        return cls(scores[order][last_of_equals], hits / kept, hits / objects, 2 * hits / (kept + objects))

    def best_threshold(self) -> float:
        """Halfway between the last score that the best F1 keeps and the first that it drops."""
        if not self.f1.any():
            return _WITHOUT_HITS
        best = self.f1.argmax()
        halfway = self.scores[best : best + 2].mean()
        return float(halfway if halfway > self.scores[best + 1 :].max(initial=-np.inf) else self.scores[best])

    def at(self, thresholds: np.ndarray) -> dict[str, np.ndarray]:
        """Precision, recall and F1 at each threshold; 0 where it keeps nothing."""
        last = np.searchsorted(-self.scores, -thresholds.astype(np.float32), "right") - 1
        named = {"precision": self.precision, "recall": self.recall, "F1": self.f1}
        return {name: np.append(values, 0)[last] for name, values in named.items()}


def best_threshold(truth: Dataset, found: Dataset) -> float:
    """The score threshold with the best F1."""
    return Sweep.of(_uncapped(truth, found)).best_threshold()


def recall_curve(truth: Dataset, found: Dataset) -> tuple[tuple[float, float], ...]:
    """Pairs of a recall and the highest threshold that reaches it, by rising recall, about one for each percent."""
    sweep = Sweep.of(_uncapped(truth, found))
    if not sweep.recall.any():
        return ()
    points = np.unique(np.searchsorted(sweep.recall, np.minimum(np.arange(1, 101) / 100, sweep.recall[-1])))
    return tuple(zip(sweep.recall[points].tolist(), sweep.scores[points].tolist(), strict=True))


def with_thresholds(card: ModelCard, truth: Dataset, found: Dataset) -> ModelCard:
    """The card of the model that found this, with the thresholds that prediction offers."""
    return replace(card, score_threshold=best_threshold(truth, found), recall_curve=recall_curve(truth, found))


def found_objects(truth: Dataset, found: Dataset, min_score: float) -> np.ndarray:
    """For each box of `truth`, whether it is an object that a detection of at least this score finds."""
    matching = _uncapped(truth, found.select_boxes(found.boxes.scores >= min_score))
    is_found = np.zeros(len(truth.boxes), bool)
    is_found[matching.objects.source[matching.taken[matching.is_hit]]] = True
    return is_found


def _uncapped(truth: Dataset, found: Dataset) -> Matching:
    return Matching(truth, found, "coco", max_detections=0)
