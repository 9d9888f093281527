"""Everything that is known about one detector on one dataset. Each part is computed when first asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from crowsight.core.threads import map_ahead, thread_count
from crowsight.evaluation.bands import (
    USUAL_COLUMNS,
    Band,
    coco_bands,
    column_bands,
    column_names,
    relative_bands,
    tiny_bands,
)
from crowsight.evaluation.counts import Counts
from crowsight.evaluation.matching import Matching
from crowsight.evaluation.score import MOST_TALLIES, Scores, Tally
from crowsight.evaluation.slots import Slots
from crowsight.evaluation.thresholds import Sweep
from crowsight.evaluation.tide import ERROR_TYPES, TOTALS, Tide

T = TypeVar("T")
R = TypeVar("R")
_RECALL_CAPS = (1, 10, 100, 500)


class Evaluation:
    """What `crowsight.evaluate` returns. Scores are fractions from 0 to 1; `to_dict` gives all of them."""

    def __init__(
        self,
        name: str,
        matching: Matching,
        threshold: float | None = None,
        columns: Sequence[str] = (),
        notes: Sequence[str] = (),
        slots: Slots | None = None,
    ) -> None:
        self.name, self.matching, self.notes, self.slots = name, matching, tuple(notes), slots
        self.protocol, self.max_detections = matching.protocol.name, matching.cap
        self.threshold_is_fitted = threshold is None
        self._threshold, self._columns = threshold, columns
        self.tally = Tally(matching)
        self.scores = scores = self.tally.mean()
        self.AP, self.AP50, self.AP75, self.AR = scores.AP, scores.AP50, scores.AP75, scores.AR

    def __repr__(self) -> str:
        return f"Evaluation(protocol={self.protocol!r}, AP={self.AP:.4f}, AP50={self.AP50:.4f}, AP75={self.AP75:.4f})"

    @cached_property
    def per_class(self) -> dict[str, Scores | None]:
        """None for a class without labels."""
        return {name: self.tally.of_class(label) for label, name in enumerate(self.matching.truth.names)}

    @cached_property
    def recall_by_cap(self) -> dict[str, float]:
        """AR with at most 1, 10, 100 and 500 detections, as far as the cap allows."""
        matching, cap = self.matching, self.max_detections or np.inf
        return _each(
            lambda most: self.AR if most == cap else Tally(matching, matching.matches_within(most)).mean().AR,
            {f"AR{most}": most for most in _RECALL_CAPS if most <= cap},
        )

    @cached_property
    def size_bands(self) -> dict[str, Band]:
        return {band.name: band for band in (*tiny_bands(self.matching), *coco_bands(self.matching))}

    @cached_property
    def by_size(self) -> dict[str, dict[str, Any]]:
        """By the side of a square of the same area, in pixels."""
        return _each(self._band_scores, self.size_bands)

    @cached_property
    def by_relative_size(self) -> dict[str, dict[str, Any]]:
        """By the share of the image that a box covers."""
        return _each(self._band_scores, {band.name: band for band in relative_bands(self.matching)})

    @cached_property
    def by_column(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By the columns that were asked for, and by the usual ones that vary in this dataset."""
        known = column_names(self.matching.truth)
        columns = dict.fromkeys([*self._columns, *(column for column in USUAL_COLUMNS if column in known)])
        groups = {column: list(column_bands(self.matching, column)) for column in columns}
        return {
            column: _each(self._band_scores, {band.name: band for band in bands})
            for column, bands in groups.items()
            if column in self._columns or sum(band.objects[self.matching.counted].any() for band in bands) > 1
        }

    @cached_property
    def errors(self) -> Tide:
        return Tide(self.matching)

    @property
    def tide(self) -> dict[str, float]:
        """The AP50 gained by fixing each of the six types of error."""
        return {name: self._gains[name] for name in ERROR_TYPES}

    @property
    def tide_totals(self) -> dict[str, float]:
        """The AP50 gained by fixing all false positives, or all false negatives."""
        return {name: self._gains[name] for name in TOTALS}

    @cached_property
    def tide_by_size(self) -> dict[str, dict[str, float]]:
        """The overall AP50 gained by fixing only the errors of one size."""
        return _each(self.errors.gains, self.size_bands)

    @cached_property
    def sweep(self) -> Sweep:
        return Sweep.of(self.matching)

    @cached_property
    def counts(self) -> Counts:
        """At the given threshold, or else at the one with the best F1."""
        return Counts(self.matching, self.sweep.best_threshold() if self._threshold is None else self._threshold)

    @property
    def detection_accuracy(self) -> dict[str, float | None]:
        return self.counts.accuracies() | {"justified": self.counts.justified()}

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "protocol": self.protocol,
            "max_detections": self.max_detections,
            "images": len(self.matching.truth),
            "detections": len(self.matching.found.boxes),
            **asdict(self.scores),
            **self.recall_by_cap,
            "per_class": {name: scores and asdict(scores) for name, scores in self.per_class.items()},
            "by_size": self.by_size,
            "by_relative_size": self.by_relative_size,
            "by_column": self.by_column,
            "tide": self.tide,
            "tide_totals": self.tide_totals,
            "tide_counts": self.errors.counts(),
            "tide_by_size": self.tide_by_size,
            "detection_accuracy": self.detection_accuracy,
            "slot_accuracy": self.slots and self.slots.overall(),
            "counting": self._counting(),
            "notes": list(self.notes),
        }

    @cached_property
    def _gains(self) -> dict[str, float]:
        return self.errors.gains()

    def _band_scores(self, band: Band) -> dict[str, Any]:
        scores = band.score(self.matching)
        values = asdict(scores) if scores else dict.fromkeys(asdict(self.scores)) | {"objects": 0}
        of_slots = self.slots.accuracies(self.matching.objects.source[band.objects]) if self.slots else {}
        return values | self.counts.accuracies(band.objects) | of_slots

    def _counting(self) -> dict[str, Any]:
        counts, truth, thresholds = self.counts, self.matching.truth, np.arange(101) / 100
        images = zip(truth.frames, counts.objects_per_image.tolist(), counts.detections_per_image.tolist(), strict=True)
        return {
            "threshold": counts.threshold,
            **asdict(counts.rates()),
            **counts.count_error(),
            "per_class": {name: asdict(counts.rates(label)) for label, name in enumerate(truth.names)},
            "curve": {"threshold": thresholds.tolist()} | {k: v.tolist() for k, v in self.sweep.at(thresholds).items()},
            "confusion": {"classes": [*truth.names, "background"], "matrix": counts.confusion.tolist()},
            "per_image": [
                {"file_name": frame.file_name, "objects": objects, "detections": found, "error": found - objects}
                for frame, objects, found in images
            ],
        }


def _each(function: Callable[[T], R], parts: Mapping[str, T]) -> dict[str, R]:
    return dict(zip(parts, map_ahead(function, parts.values(), thread_count(MOST_TALLIES)), strict=True))
