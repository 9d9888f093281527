"""What the readers and writers of results hand over."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Frame

ROWS_AT_ONCE = 4096
"""Working in batches keeps millions of rows from being Python objects all at once."""

Key = tuple[str | None, int | str | None]
"""How a row refers to its image or class: a name, an id, or both."""
Layout = Literal["xywh", "xyxy", "normalised"]


class Parsed:
    """Rows as their files have them, gathered in batches and not yet joined to a dataset."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        # Each distinct key gets the next number, so that millions of rows hold only integers.
        self.images: dict[Key, int] = defaultdict(count().__next__)
        self.classes: dict[Key, int] = defaultdict(count().__next__)
        self.unscored_ids: Sequence[int] = ()
        """Category ids that the format allows, but no scorer counts."""
        self._batches = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 4)), np.zeros(0))]

    def add(self, images: Iterable[Key], classes: Iterable[Key], boxes: np.ndarray, scores: np.ndarray) -> None:
        image, label = _numbers(self.images, images, len(scores)), _numbers(self.classes, classes, len(scores))
        self._batches.append((image, label, boxes, scores))

    def arrays(self) -> Iterator[np.ndarray]:
        """Each row's number in `images`, its number in `classes`, its box and its score."""
        return map(np.concatenate, zip(*self._batches, strict=True))


@dataclass(frozen=True)
class Stream:
    """Results on their way to a file, one frame at a time."""

    results: Iterable[tuple[Frame, Boxes]]
    names: Sequence[str]
    category_ids: Sequence[int | str]
    meta: Sequence[str]
    """The entries of `Frame.meta` to repeat in each row, where the format has room."""

    def __iter__(self) -> Iterator[tuple[Frame, list[int], list[float], np.ndarray]]:
        """Each frame with its labels, scores and corners, best first: VisDrone's scorer caps in file order."""
        for frame, boxes in self.results:
            order = np.argsort(-boxes.scores, kind="stable")
            scores = boxes.scores[order].astype(np.float64).round(6)
            yield frame, boxes.labels[order].tolist(), scores.tolist(), boxes.xyxy[order].astype(np.float64).round(3)


def _numbers(known: dict[Key, int], keys: Iterable[Key], length: int) -> np.ndarray:
    return np.fromiter(map(known.__getitem__, keys), np.int64, length)
