"""What YOLO and VisDrone share: a file of numbers an image, with classes by number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from crowsight.core.progress import track
from crowsight.formats.locate import Entry
from crowsight.formats.tables import read_numbers
from crowsight.formats.tree import Tree


@dataclass
class NumberedRows:
    entries: list[Entry]
    values: np.ndarray
    lines: np.ndarray
    frame_index: np.ndarray

    def keep(self, rows: np.ndarray) -> None:
        if not rows.all():
            self.values, self.lines, self.frame_index = self.values[rows], self.lines[rows], self.frame_index[rows]

    def require_classes(self, tree: Tree, column: int, count: int, advice: str) -> None:
        """A class number outside 0 to `count - 1` is a fault."""
        labels = self.values[:, column]
        known = (labels >= 0) & (labels < count) & (labels == labels.round())
        for row in np.flatnonzero(~known):
            tree.fault(
                f"{self.entries[self.frame_index[row]].label_file}, row {self.lines[row]}: unknown class "
                f"{labels[row]:g}; expected a whole number from 0 to {count - 1}. {advice}"
            )
        self.keep(known)


def read_numbered(
    tree: Tree, entries: Sequence[Entry], columns: Sequence[str], reshape: Callable[[list[float]], list[float]]
) -> NumberedRows:
    """The rows of every entry's label file. An entry without one has no boxes."""
    empty = np.zeros((0, len(columns))), np.zeros(0, np.int32)
    tables = [
        next(tree.read_each([entry.label_file], lambda file: read_numbers(file, columns, reshape)), empty)
        if entry.label_file
        else empty
        for entry in track(entries, "Reading labels", len(entries))
    ]
    values, lines = map(np.concatenate, zip(empty, *tables, strict=True))
    frame_index = np.repeat(np.arange(len(entries)), [len(file_lines) for _, file_lines in tables])
    return NumberedRows(list(entries), values, lines, frame_index)
