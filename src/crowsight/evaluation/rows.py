"""Boxes as a scorer sees them: flat float64 arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.formats.xywh import from_xywh


@dataclass(frozen=True)
class Rows:
    """Objects or detections, one row each."""

    source: np.ndarray
    """The row in the dataset's boxes."""
    frame: np.ndarray
    label: np.ndarray
    score: np.ndarray
    ignore: np.ndarray
    xyxy: np.ndarray
    area: np.ndarray
    """Width times height, as the protocol measures them."""
    size: np.ndarray
    """Width times height, as labelled."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """A dataset's boxes, with the digits that their file had beyond float32: those decide near ties."""
        boxes = dataset.boxes
        xyxy, score = boxes.xyxy.astype(np.float64), boxes.scores.astype(np.float64)
        sides = xyxy[:, 2:] - xyxy[:, :2]
        if "xywh" in boxes.columns:
            xywh = boxes.columns["xywh"].astype(np.float64, copy=False)
            written = from_xywh(xywh)
            unmoved = (written.astype(np.float32) == boxes.xyxy).all(axis=1, keepdims=True)
            xyxy, sides = np.where(unmoved, written, xyxy), np.where(unmoved, xywh[:, 2:], sides)
        if "exact_score" in boxes.columns:
            written = boxes.columns["exact_score"]
            score = np.where(written.astype(np.float32) == boxes.scores, written, score)
        labels, area = boxes.labels.astype(np.int64), sides[:, 0] * sides[:, 1]
        return cls(np.arange(len(boxes)), dataset.frame_index, labels, score, boxes.ignore, xyxy, area, area)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: np.ndarray) -> Self:
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(**{name: values.take(indices, axis=0) for name, values in vars(self).items()})

    @property
    def is_object(self) -> np.ndarray:
        return self.ignore == Ignore.NONE

    @property
    def is_zone(self) -> np.ndarray:
        """Crowds and regions, which excuse the detections that lie inside them."""
        return (self.ignore == Ignore.CROWD) | (self.ignore == Ignore.REGION)
