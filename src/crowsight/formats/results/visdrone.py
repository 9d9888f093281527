"""VisDrone results: one file an image."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

from crowsight.core.dataset import Dataset
from crowsight.formats.results.rows import Parsed, Stream
from crowsight.formats.results.text import text_files, write_image_file
from crowsight.formats.tables import read_numbers
from crowsight.formats.visdrone import COLUMNS, NAMES
from crowsight.formats.xywh import to_xywh

_REGIONS_AND_OTHERS = (0, 11)


def read(path: Path, truth: Dataset) -> Parsed:
    parsed = Parsed("xywh")
    parsed.unscored_ids = _REGIONS_AND_OTHERS
    categories = _categories(truth.names, truth.category_ids)
    keys = {number: (name, number) for name, number in zip(truth.names, categories, strict=True)}
    for file, image in text_files(path):
        rows, _ = read_numbers(file, COLUMNS)
        classes = (keys.get(number) or (None, f"{number:g}") for number in rows[:, 5].tolist())
        parsed.add(repeat((image, None)), classes, rows[:, :4], rows[:, 4])
    return parsed


def write(folder: Path, stream: Stream) -> None:
    categories = _categories(stream.names, stream.category_ids)
    for frame, labels, scores, xyxy in stream:
        rows = zip(to_xywh(xyxy).round(3).tolist(), scores, labels, strict=True)
        lines = (f"{x},{y},{w},{h},{score:.6f},{categories[label]},-1,-1\n" for (x, y, w, h), score, label in rows)
        write_image_file(folder, frame, lines)


def _categories(names: Sequence[str], category_ids: Sequence[int | str]) -> list[int]:
    """VisDrone's own numbers for its own classes, however a converted copy of the dataset numbered them."""
    if set(names) == set(NAMES):
        return [NAMES.index(name) + 1 for name in names]
    numbers = [each for each in category_ids if isinstance(each, int)]
    return numbers if len(numbers) == len(names) else list(range(1, len(names) + 1))
