"""Results as one CSV table, with corners in pixels."""

import csv
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.formats.results.rows import ROWS_AT_ONCE, Parsed, Stream
from crowsight.formats.shapes import number
from crowsight.formats.tables import as_cell, read_csv

_COLUMNS = {
    "file_name": ("imagepath", "imagename", "image", "file", "filepath", "path"),
    "label": ("classname", "class", "categoryname", "category", "name", "categoryid", "classid"),
    "score": ("confidence", "conf"),
    "xmin": ("x1", "left"),
    "ymin": ("y1", "top"),
    "xmax": ("x2", "right"),
    "ymax": ("y2", "bottom"),
}
_NUMBERS = tuple(_COLUMNS)[2:]


def read(path: Path, truth: Dataset) -> Parsed:
    parsed, rows = Parsed("xyxy"), read_csv(path, _COLUMNS, _COLUMNS)
    names = set(truth.names)
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        cells = [row for _, row in batch]
        try:
            values = np.array(list(map(itemgetter(*_NUMBERS), cells)), float)
        except ValueError:
            values = np.array([[number(row[key], key, f"{path}, row {at}") for key in _NUMBERS] for at, row in batch])
        labels = map(itemgetter("label"), cells)
        classes = ((None, label) if label.isdecimal() and label not in names else (label, None) for label in labels)
        parsed.add(((row["file_name"], None) for row in cells), classes, values[:, 1:], values[:, 0])
    return parsed


def write(path: Path, stream: Stream) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow([*_COLUMNS, *stream.meta])
        names = [as_cell(name) for name in stream.names]
        for frame, labels, scores, xyxy in stream:
            image, meta = as_cell(frame.file_name), [frame.meta.get(key) for key in stream.meta]
            rows = zip(labels, scores, xyxy.tolist(), strict=True)
            table.writerows([image, names[label], score, *corners, *meta] for label, score, corners in rows)
