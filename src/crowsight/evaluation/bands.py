"""Parts of a dataset that are scored apart: by object size, and by any column of the labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.evaluation.matching import Matching
from crowsight.evaluation.rows import Rows
from crowsight.evaluation.score import Scores, Tally

USUAL_COLUMNS = ("altitude", "gimbal_pitch", "gsd", "occlusion", "truncation")
"""Scored without being asked for, where a dataset has them."""

_COCO_SIDES = {"small": (0, 32), "medium": (32, 96), "large": (96, 1e5)}
_TINY_SIDES = {"under 8 px": (0, 8), "8 to 16 px": (8, 16), "16 to 32 px": (16, 32)}
_BOOKKEEPING = ("row", "id")
_MOST_NUMBERS = 8
_RANGES = 5
_MOST_WORDS = 200


@dataclass(frozen=True)
class Band:
    """As in COCO, other objects are ignored, and so are other detections unless they find an object of the band."""

    name: str
    objects: np.ndarray
    detections: np.ndarray

    def score(self, matching: Matching) -> Scores | None:
        """None without objects."""
        if not (self.objects & matching.counted).any():
            return None
        return Tally(matching, matching.matches_preferring(self.objects), self.objects, self.detections).mean()


def coco_bands(matching: Matching) -> Iterator[Band]:
    """Both ends belong to a band, and objects go by their `area` field, where they have one."""
    objects, columns = matching.objects, matching.truth.boxes.columns
    areas = columns["area"][objects.source] if "area" in columns else objects.size, matching.detections.size
    for name, (low, high) in _COCO_SIDES.items():
        yield Band(name, *((low**2 <= area) & (area <= high**2) for area in areas))


def tiny_bands(matching: Matching) -> Iterator[Band]:
    for name, (low, high) in _TINY_SIDES.items():
        yield Band(name, *((low**2 <= each.size) & (each.size < high**2) for each in _both(matching)))


def relative_bands(matching: Matching) -> Iterator[Band]:
    """The YOLOv3 study's bands, by a box's share of its image. Images of unknown size are in none."""
    pixels = matching.truth.sizes.prod(axis=1)
    shares = [each.size / np.where(pixels > 0, pixels, np.nan)[each.frame] for each in _both(matching)]
    for percent in (1, 6, 10):
        yield Band(f"under {percent}%", *(share < percent / 100 for share in shares))
    for percent in (30, 40, 50):
        yield Band(f"over {percent}%", *(share > percent / 100 for share in shares))


def column_names(truth: Dataset) -> list[str]:
    """What the labels say of each box or image in one word or number."""
    of_boxes = [name for name, values in truth.boxes.columns.items() if values.ndim == 1 and name not in _BOOKKEEPING]
    of_frames = {name for frame in truth.frames for name, value in frame.meta.items() if np.isscalar(value)}
    return [*of_boxes, *sorted(of_frames - set(of_boxes))]


def check_columns(truth: Dataset, columns: Sequence[str]) -> None:
    for column in columns:
        if not (known := column_names(truth)):
            raise CrowsightError(f"{truth.source or 'The dataset'} has no columns to group by, so no {column!r}.")
        check_choice("column", column, known)
        _groups(column, _values(truth, column))


def column_bands(matching: Matching, column: str) -> Iterator[Band]:
    """A band for each value, or for each range of a measurement."""
    objects, detections = _both(matching)
    for name, members in _groups(column, _values(matching.truth, column)).items():
        if column in matching.truth.boxes.columns:  # A false detection has no such value, so it counts in every band.
            yield Band(name, members[objects.source], np.ones(len(detections), bool))
        else:
            yield Band(name, members[objects.frame], members[detections.frame])


def _both(matching: Matching) -> tuple[Rows, Rows]:
    return matching.objects, matching.detections


def _values(truth: Dataset, column: str) -> np.ndarray:
    if column in truth.boxes.columns:
        return truth.boxes.columns[column]
    values = [frame.meta.get(column) for frame in truth.frames]
    if all(value is None or isinstance(value, Real) for value in values):
        return np.array(values, float)
    return np.array(["unknown" if value is None else str(value) for value in values])


def _groups(column: str, values: np.ndarray) -> dict[str, np.ndarray]:
    if values.dtype.kind not in "biuf":
        words = np.unique(values.astype(str))
        if len(words) > _MOST_WORDS:
            raise CrowsightError(f"Column {column!r} has {len(words):,} different values; --by takes {_MOST_WORDS}.")
        return {str(word): values.astype(str) == word for word in words}
    values = values.astype(float)
    known = values[np.isfinite(values)]
    if len(distinct := np.unique(known)) <= _MOST_NUMBERS:
        groups = {f"{value:.7g}": values == value for value in distinct}
    else:
        edges = [-math.inf, *_round_quantiles(known), math.inf]
        groups = {_range_name(low, high): (low <= values) & (values < high) for low, high in pairwise(edges)}
    return {name: members for name, members in (groups | {"unknown": np.isnan(values)}).items() if members.any()}


def _round_quantiles(values: np.ndarray) -> np.ndarray:
    """Edges that part the values about evenly, with only the digits that their spread calls for."""
    low, *edges, high = np.quantile(np.unique(values), np.linspace(0, 1, _RANGES + 1))
    return np.unique(np.round(edges, -math.floor(math.log10(np.diff([low, *edges, high]).min() / 2))))


def _range_name(low: float, high: float) -> str:
    if low == -math.inf:
        return f"under {high:.10g}"
    return f"{low:.10g} or more" if high == math.inf else f"{low:.10g} to {high:.10g}"
