"""Many precision-recall curves at once. Precision peaks only at hits, so a curve is just the ranks of its hits."""

import numpy as np

from crowsight.core.geometry import ratio
from crowsight.evaluation.protocols import Integration


class Curves:
    """`curve` says, in rising order, which curve each hit is on, and `false_before` how many false detections of that
    curve outrank it. `objects` is each curve's number of objects."""

    def __init__(self, curve: np.ndarray, false_before: np.ndarray, objects: np.ndarray) -> None:
        self._curve, self._objects = curve, objects
        self._hits = np.bincount(curve, minlength=len(objects))
        self._starts = np.cumsum(self._hits) - self._hits
        self._nth = np.arange(1, len(curve) + 1) - self._starts[curve]
        self._rank = self._nth + false_before

    def recall(self) -> np.ndarray:
        return ratio(self._hits, self._objects)

    def average_precision(self, integration: Integration) -> np.ndarray:
        if not isinstance(integration, str):
            return self.precision_at(integration).mean(axis=1)
        if integration == "envelope":
            heights = self._envelope()
        else:
            before = np.where(self._rank > 1, ratio(self._nth - 1, self._rank - 1), 1)
            heights = (before + self._nth / self._rank) / 2
        return ratio(np.bincount(self._curve, heights, len(self._objects)), self._objects)

    def precision_at(self, recalls: tuple[float, ...]) -> np.ndarray:
        """The best precision at each recall or above, shape (curves, recalls)."""
        wanted, objects = np.array(recalls), np.maximum(self._objects, 1)[:, None]
        # The scorers compare hits / objects with the wanted recall, which can round otherwise than this product.
        needed = np.ceil(wanted * objects)
        needed -= (needed - 1) / objects >= wanted
        needed += needed / objects < wanted
        nth = np.maximum(needed, 1).astype(np.int64)
        reached = nth <= self._hits[:, None]
        return np.append(self._envelope(), 0)[np.where(reached, self._starts[:, None] + nth - 1, -1)]

    def _envelope(self) -> np.ndarray:
        # Each curve is lowered below all earlier ones, so that one running maximum from the right serves them all.
        lowered = self._nth / self._rank - 2 * self._curve
        return np.maximum.accumulate(lowered[::-1])[::-1] + 2 * self._curve


def running_total(values: np.ndarray) -> np.ndarray:
    """Element `i` is the sum of the first `i` values."""
    total = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=total[1:])
    return total
