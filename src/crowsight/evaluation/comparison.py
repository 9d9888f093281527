"""Whether one detector is really better than another: a paired bootstrap over images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from crowsight.core.progress import track
from crowsight.core.threads import map_ahead, thread_count
from crowsight.evaluation.account import Evaluation
from crowsight.evaluation.score import MOST_TALLIES, Tally

METRICS = ("AP", "AP50")
FEWEST_IMAGES = 5
"""With fewer, the resamples are too few kinds to say anything."""


@dataclass(frozen=True)
class Difference:
    """One detector's score less another's, with its 95% interval."""

    name: str
    against: str
    metric: str
    difference: float
    low: float
    high: float
    p_value: float
    is_real: bool


class Comparison:
    """What `crowsight.compare` returns. Every detector is scored on the same resamples of the images."""

    def __init__(self, evaluations: Sequence[Evaluation], resamples: int, seed: int) -> None:
        self.evaluations, self.resamples = tuple(evaluations), resamples
        self.images = len(evaluations[0].matching.truth)
        random = np.random.default_rng(seed)
        picks = (random.integers(self.images, size=self.images) for _ in range(resamples))
        draws = map_ahead(self._draw, picks, thread_count(MOST_TALLIES))
        self._draws = np.array(list(track(draws, "Resampling", resamples, "resamples")))
        """Shape (resamples, detectors, metrics)."""
        self.differences = [
            self._difference(later, earlier, metric)
            for earlier in range(len(evaluations))
            for later in range(earlier + 1, len(evaluations))
            for metric in range(len(METRICS))
        ]

    def __repr__(self) -> str:
        return f"Comparison({', '.join(f'{each.name}: AP {each.AP:.4f}' for each in self.evaluations)})"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "protocol": self.evaluations[0].protocol,
            "resamples": self.resamples,
            "results": [{"name": each.name, **each.to_dict()} for each in self.evaluations],
            "differences": [asdict(difference) for difference in self.differences],
        }

    def _draw(self, images: np.ndarray) -> list[list[float]]:
        repeats = np.bincount(images, minlength=self.images)
        return [_resampled(evaluation, repeats) for evaluation in self.evaluations]

    def _difference(self, first: int, second: int, metric: int) -> Difference:
        one, other, name = self.evaluations[first], self.evaluations[second], METRICS[metric]
        gaps = (self._draws[:, first, metric] - self._draws[:, second, metric]).round(12)
        low, high = np.quantile(gaps, [0.025, 0.975]).tolist()
        p_value = min(2 * (int(min((gaps <= 0).sum(), (gaps >= 0).sum())) + 1) / (len(gaps) + 1), 1.0)
        is_real = self.images >= FEWEST_IMAGES and (low > 0 or high < 0)
        gap = getattr(one, name) - getattr(other, name)
        return Difference(one.name, other.name, name, gap, low, high, p_value, is_real)


def _resampled(evaluation: Evaluation, repeats: np.ndarray) -> list[float]:
    matching = evaluation.matching
    scores = Tally(matching, None, repeats[matching.objects.frame], repeats[matching.detections.frame]).mean()
    return [getattr(scores, metric) for metric in METRICS]
