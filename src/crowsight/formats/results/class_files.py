"""DOTA's Task 2 and Pascal VOC results: one file a class, with rows of image, score and corners."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.results.rows import Parsed, Stream
from crowsight.formats.results.text import image_name, name_clash, read_named_rows, text_files


@dataclass(frozen=True)
class ClassFiles:
    prefix: str
    """Before the class in the name of a file that we write."""
    any_prefix: str
    """A pattern for the prefixes of files that we read."""
    first_pixel: int

    def class_of(self, file: Path) -> str | None:
        match = re.fullmatch(f"{self.any_prefix}(.+)", file.stem, re.IGNORECASE)
        return unquote(match[1]) if match else None

    def read(self, path: Path, truth: Dataset) -> Parsed:
        parsed = Parsed("xyxy")
        for file, _ in text_files(path):
            if (name := self.class_of(file)) is None:
                raise CrowsightError(f"{file} is not named like the other results, {self.prefix}CLASS.txt. Move it.")
            images, rows = read_named_rows(file, "image score xmin ymin xmax ymax")
            parsed.add(zip(images, repeat(None)), repeat((name, None)), rows[:, 1:] - self._offset, rows[:, 0])
        return parsed

    def write(self, folder: Path, stream: Stream) -> None:
        files = [folder / f"{self.prefix}{quote(name, safe=' ')}.txt" for name in stream.names]
        for file in files:
            file.touch()  # The servers want a file even for a class without detections.
        written = set()
        for frame, labels, scores, xyxy in stream:
            if (image := image_name(frame)) in written:
                raise name_clash(frame)
            written.add(image)
            lines = defaultdict(list)
            corners = (xyxy + self._offset).round(3).tolist()
            for label, score, (x1, y1, x2, y2) in zip(labels, scores, corners, strict=True):
                lines[label].append(f"{image} {score:.6f} {x1} {y1} {x2} {y2}\n")
            for label, class_lines in lines.items():
                with files[label].open("a", encoding="utf-8") as out:
                    out.writelines(class_lines)

    @property
    def _offset(self) -> np.ndarray:
        return np.array([self.first_pixel, self.first_pixel, 0, 0])


DOTA = ClassFiles("Task2_", "Task2_", first_pixel=0)
VOC = ClassFiles("comp4_det_test_", r"(?:comp\d_(?:[0-9a-f-]+_)?)?det_(?:train|val|trainval|test)_", first_pixel=1)
