"""The one box type."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from operator import itemgetter, methodcaller
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from crowsight.core.errors import CrowsightError

ANY_CLASS = -1
"""The label of an ignore region that covers every class."""


class Ignore(IntEnum):
    """Why a box is neither object nor background."""

    NONE = 0
    CROWD = 1
    DIFFICULT = 2
    REGION = 3


class Boxes:
    """Parallel arrays that index together, one row a box.

    `xyxy` is float32, in pixels of the upright image. `labels` index `names`. Labelled boxes score 1. `columns` holds
    whatever else a format knows of each box, such as COCO's `area` or DOTA's `polygon`.
    """

    __slots__ = ("columns", "ignore", "labels", "names", "scores", "xyxy")

    def __init__(
        self,
        xyxy: ArrayLike = (),
        labels: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        *,
        names: Sequence[str] = (),
        ignore: ArrayLike | None = None,
        columns: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        corners = np.asarray(xyxy, np.float32)
        if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
            raise CrowsightError(f"Boxes need an array of shape (n, 4) with x1, y1, x2, y2; found {corners.shape}.")
        self.xyxy = corners.reshape(-1, 4)
        count = len(self.xyxy)
        self.labels = np.zeros(count, np.int32) if labels is None else np.asarray(labels, np.int32)
        self.scores = np.ones(count, np.float32) if scores is None else np.asarray(scores, np.float32)
        self.ignore = np.zeros(count, np.uint8) if ignore is None else np.asarray(ignore, np.uint8)
        self.names = tuple(names)
        self.columns = {name: np.asarray(values) for name, values in (columns or {}).items()}
        fields: list[tuple[str, np.ndarray]] = [
            ("labels", self.labels),
            ("scores", self.scores),
            ("ignore", self.ignore),
        ]
        for name, values in (*fields, *self.columns.items()):
            if values.shape[:1] != (count,):
                raise CrowsightError(f"There are {count} boxes, but {name} has shape {values.shape}.")

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: int | slice | np.ndarray | list[int]) -> Self:
        if isinstance(rows, int | np.integer):
            rows = [rows]
        elif isinstance(rows, np.ndarray) and rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)
        # For rows of several values, `take` is several times as fast as indexing.
        is_indices = isinstance(rows, np.ndarray) and rows.dtype.kind == "i"
        pick: Callable[[np.ndarray], np.ndarray] = methodcaller("take", rows, 0) if is_indices else itemgetter(rows)
        return type(self)(
            pick(self.xyxy),
            pick(self.labels),
            pick(self.scores),
            names=self.names,
            ignore=pick(self.ignore),
            columns={name: pick(values) for name, values in self.columns.items()},
        )

    def __repr__(self) -> str:
        return f"Boxes({len(self)} boxes, names={self.names})"

    def replace(self, **fields: Any) -> Self:
        """A copy with the given fields changed."""
        return type(self)(**{name: getattr(self, name) for name in self.__slots__} | fields)

    @property
    def is_object(self) -> np.ndarray:
        """Which boxes are not ignored."""
        return self.ignore == Ignore.NONE

    @property
    def sides(self) -> np.ndarray:
        """Widths and heights, shape (n, 2)."""
        return self.xyxy[:, 2:] - self.xyxy[:, :2]

    @classmethod
    def concatenate(cls, parts: Sequence["Boxes"], names: Sequence[str] | None = None) -> Self:
        """Join boxes that share their class names, keeping the columns that all non-empty parts have."""
        if names is None:
            names = parts[0].names if parts else ()
        parts = [part for part in parts if len(part)]
        if not parts:
            return cls(names=names)
        shared = [name for name in parts[0].columns if all(name in part.columns for part in parts)]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.scores for part in parts]),
            names=names,
            ignore=np.concatenate([part.ignore for part in parts]),
            columns={name: np.concatenate([part.columns[name] for part in parts]) for name in shared},
        )
