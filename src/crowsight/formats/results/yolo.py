"""One file an image, with a row for each box: YOLO's normalised rows with a score, and rows of corners in pixels."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import centres_of
from crowsight.formats.class_lists import CLASS_LIST, write_names
from crowsight.formats.results.rows import Key, Parsed, Stream
from crowsight.formats.results.text import read_lines, read_named_rows, text_files, write_image_file

_FORMS = "class cx cy w h score (as fractions of the image), or class score x1 y1 x2 y2 (in pixels)"
_LARGEST_FRACTION = 2


def read(path: Path, truth: Dataset) -> Parsed:
    files = [(file, image, *read_named_rows(file, _FORMS)) for file, image in text_files(path)]
    in_pixels = any(np.nanmax(rows, initial=0) > _LARGEST_FRACTION for *_, rows in files)
    parsed = Parsed("xyxy" if in_pixels else "normalised")
    # Pixel rows come from tools of the VOC era, which number the classes alphabetically and count pixels as VOC does.
    names = sorted(truth.names) if in_pixels and truth.format == "voc" else list(truth.names)
    if (path / CLASS_LIST).is_file():
        names = read_lines(path / CLASS_LIST)
    offset = np.array([1, 1, 0, 0]) * (truth.format == "voc")
    for file, image, classes, rows in files:
        boxes, scores = (rows[:, 1:] - offset, rows[:, 0]) if in_pixels else (rows[:, :4], rows[:, 4])
        if (scores > 1).any():
            raise CrowsightError(f"{file} has {scores.max():g} where a score from 0 to 1 belongs. Expected: {_FORMS}.")
        parsed.add(repeat((image, None)), _class_keys(file, classes, names), boxes, scores)
    return parsed


def write(folder: Path, stream: Stream) -> None:
    write_names(folder / CLASS_LIST, stream.names)
    for frame, labels, scores, xyxy in stream:
        if not frame.width or not frame.height:
            raise CrowsightError(f"YOLO rows are fractions of the image, but the size of {frame.file_name} is unknown.")
        centres, sides = centres_of(xyxy), xyxy[:, 2:] - xyxy[:, :2]
        fractions = np.hstack([centres, sides]) / [frame.width, frame.height, frame.width, frame.height]
        rows = zip(labels, fractions.tolist(), scores, strict=True)
        lines = (f"{label} {x:.8f} {y:.8f} {w:.8f} {h:.8f} {score:.6f}\n" for label, (x, y, w, h), score in rows)
        write_image_file(folder, frame, lines)


def _class_keys(file: Path, classes: list[str], names: Sequence[str]) -> Iterator[Key]:
    keys: dict[str, Key] = {}
    for text in set(classes):
        number = text.removesuffix(".0")
        if number.isdecimal() and float(number) >= len(names):
            raise CrowsightError(
                f"{file} has class {number:.20}, but the {len(names)} classes are numbered from 0 to {len(names) - 1}. "
                f"If the detector numbers them otherwise, list its classes in {CLASS_LIST}, beside the results."
            )
        keys[text] = (names[int(number)] if number.isdecimal() else text, None)
    return map(keys.__getitem__, classes)
