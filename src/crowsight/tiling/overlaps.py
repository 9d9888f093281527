"""Which boxes overlap, without trying every pair."""

import numpy as np

from crowsight.core.geometry import expand_ranges


class Overlaps:
    """Cuts the plane into strips as high as the mean box, and sweeps along each. Only boxes of one group pair up.

    Time and memory follow the number of boxes plus the number of pairs, which `candidates` bounds beforehand.
    """

    def __init__(self, xyxy: np.ndarray, groups: np.ndarray) -> None:
        self._xyxy = xyxy
        x1, y1, x2, y2 = (xyxy.astype(np.float64) - xyxy.min(initial=0)).T
        height = max(np.maximum(y2 - y1, 0).sum() / max(len(xyxy), 1), 1)
        self._first_strip = (y1 // height).astype(np.int64)
        spans = np.maximum((y2 // height).astype(np.int64) - self._first_strip + 1, 0)
        rows, strips = expand_ranges(self._first_strip, spans)
        # Every strip of every group is laid end to end on one line.
        lanes = groups[rows].astype(np.int64) * (strips.max(initial=0) + 1) + strips
        offsets = lanes * (np.maximum(x1, x2).max(initial=0) + 1)
        starts, ends = offsets + x1[rows], offsets + x2[rows]
        order = np.argsort(starts)
        self._rows, self._strips = rows[order], strips[order]
        self._counts = np.maximum(np.searchsorted(starts[order], ends[order]) - np.arange(1, len(rows) + 1), 0)
        self.candidates = int(self._counts.sum())

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each overlapping pair, once, with the lower row first."""
        entries, others = expand_ranges(np.arange(1, len(self._rows) + 1), self._counts)
        a, b = self._rows[entries], self._rows[others]
        # Two boxes may share several strips; the first of them reports the pair.
        first = self._strips[entries] == np.maximum(self._first_strip[a], self._first_strip[b])
        a, b = a[first], b[first]
        meet = (self._xyxy[a, 1] < self._xyxy[b, 3]) & (self._xyxy[b, 1] < self._xyxy[a, 3])
        return np.minimum(a, b)[meet], np.maximum(a, b)[meet]
