"""Results as one CSV table."""

import csv
from pathlib import Path

from crowsight.core.dataset import Dataset
from crowsight.formats.results.rows import Parsed, Stream

_COLUMNS = {}


def read(path: Path, truth: Dataset) -> Parsed:
    raise NotImplementedError


def write(path: Path, stream: Stream) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file_name", "label", "score", "xmin", "ymin", "xmax", "ymax", *stream.meta])
        names = [as_text(name) for name in stream.names]
        for frame, labels, scores, xyxy in stream:
            image, meta = as_text(frame.file_name), [frame.meta.get(key) for key in stream.meta]
            rows = zip(labels, scores, xyxy.tolist(), strict=True)
            table.writerows([image, names[label], score, *corners, *meta] for label, score, corners in rows)


def as_text(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else text
