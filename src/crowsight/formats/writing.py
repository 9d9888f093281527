"""What the writers share."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.progress import track
from crowsight.formats.assemble import REGION_NAME
from crowsight.formats.xywh import to_xywh


def by_split(dataset: Dataset) -> dict[str, Dataset]:
    """Every split, with the frames of no split under the empty name."""
    indices: dict[str, list[int]] = {}
    for index, frame in enumerate(dataset.frames):
        indices.setdefault(frame.split, []).append(index)
    return {split: dataset.select(rows) for split, rows in indices.items()}


def by_frame(dataset: Dataset, lines: Sequence[str]) -> Iterator[tuple[Frame, str]]:
    """Each frame with its boxes' lines, joined."""
    texts = ("".join(lines[start:stop]) for start, stop in pairwise(dataset.offsets.tolist()))
    return track(zip(dataset.frames, texts, strict=True), "Writing labels", len(dataset))


def write_labels(folder: Path, frame: Frame, suffix: str, text: str) -> None:
    path = (folder / frame.file_name).with_suffix(suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def class_of_each(boxes: Boxes, names: Sequence[str]) -> list[str]:
    known = [*names, REGION_NAME]  # ANY_CLASS is -1, and so finds the last
    return [known[label] for label in boxes.labels.tolist()]


def rounded(values: np.ndarray) -> np.ndarray:
    """To a thousandth of a pixel, so that float32's 217.62 is not written as 217.6199951."""
    return values.astype(float).round(3) + 0.0


def as_text(values: np.ndarray, separator: str) -> list[str]:
    """A line a row; whole numbers have no decimals, as many readers expect."""
    return as_lines(separator.join(["%.12g"] * values.shape[1]), rounded(values))


def as_lines(pattern: str, values: np.ndarray) -> list[str]:
    # A list for each row would keep the garbage collector busier than the formatting.
    return [pattern % row for row in zip(*values.T.tolist(), strict=True)]


def as_xywh(xyxy: np.ndarray) -> np.ndarray:
    return rounded(to_xywh(rounded(xyxy)))


def level(boxes: Boxes, column: str) -> list[int]:
    """Occlusion or truncation; 0 where it is not known."""
    return boxes.columns.get(column, np.zeros(len(boxes))).astype(int).tolist()
