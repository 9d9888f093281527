"""CSV with a box a row, as DeepForest, TensorFlow, Roboflow and keras-retinanet write it."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.class_lists import CLASS_LIST, listed_classes, write_names
from crowsight.formats.documents import glimpse, read_text
from crowsight.formats.locate import Entry
from crowsight.formats.shapes import Shape, gather, is_set, number
from crowsight.formats.splits import split_named
from crowsight.formats.tables import as_cell, csv_rows, find_header, read_csv
from crowsight.formats.tree import Tree, folder_of, stem_of, suffix_of
from crowsight.formats.writing import as_text, by_split, class_of_each
from crowsight.images.read import IMAGE_SUFFIXES

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_REQUIRED = ("image_path", *_CORNERS)
_COLUMNS = {
    "image_path": ("filename", "imagename", "image", "file", "filepath", "path", "img", "imgpath", "imageid", "frame"),
    "xmin": ("x1", "left"),
    "ymin": ("y1", "top"),
    "xmax": ("x2", "right"),
    "ymax": ("y2", "bottom"),
    "label": ("classname", "class", "labelname", "categoryname", "category", "name", "classid", "categoryid"),
    "image_width": ("imgwidth", "width"),
    "image_height": ("imgheight", "height"),
    "split": ("subset", "set"),
    "score": ("confidence",),
    "ignore": (),
    "difficult": (),
    "iscrowd": ("isgroupof",),
}
# keras-retinanet's rows, which have no header.
_BARE_ROW = re.compile(r'\s*"?[^,;\t\n]+\.\w{3,4}"?([,;\t])(?: ?[-\d.]*\1){4}[^,;\t\n]*\1*\r?(\n|$)')

IMAGE_FOLDER = "{split_or_images}"
KEEPS_SUBFOLDERS = True
HOLDS = frozenset({"crowd", "difficult", "region", "score", "size"})


def find(tree: Tree) -> list[str]:
    files = tree.labels(".csv", ".tsv")
    found = [file for file in files if _holds_labels(tree, file)]
    # A split whose header is broken is reported, not left out.
    beside = {folder_of(file) for file in found}
    named = [file for file in files if folder_of(file) in beside and stem_of(file).lower() in ("train", "val", "test")]
    return sorted({*found, *named})


def _holds_labels(tree: Tree, file: str) -> bool:
    start = glimpse(file)
    if not (header := find_header(start, _COLUMNS, _REQUIRED)):
        return bool(_BARE_ROW.match(start))
    is_results = "score" in header[2] and not Path(folder_of(file), CLASS_LIST).exists()
    return tree.is_file or not is_results


def read(tree: Tree, files: list[str]) -> Dataset:
    images: dict[tuple[str, str, str], tuple[Entry, list[Shape]]] = {}
    for file in files:
        file_split = tree.split_of(file)
        for line, row in _rows(file):
            try:
                entry, shape = _read_row(file, line, row, file_split)
            except CrowsightError as error:
                tree.fault(str(error))
                continue
            images.setdefault((file, entry.split, entry.file_name), (entry, []))[1].extend([shape] if shape else [])
    corners = np.array([shape.corners for _, shapes in images.values() for shape in shapes])
    in_fractions = bool(corners.size and np.abs(corners).max() <= 1 and (corners % 1).any())  # as in Open Images
    return gather(tree, images.values(), listed_classes(tree), in_fractions)


def _rows(file: str) -> Iterator[tuple[int, dict[str, str]]]:
    if bare := _BARE_ROW.match(glimpse(file)):
        rows = csv_rows(file, read_text(file), bare[1])
        return ((line, dict(zip((*_REQUIRED, "label"), cells + [""] * 5, strict=False))) for line, cells in rows)
    return read_csv(file, _COLUMNS, _REQUIRED)


def _read_row(file: str, line: int, row: dict[str, str], file_split: str) -> tuple[Entry, Shape | None]:
    where, name, split = f"{file}, row {line}", row.get("label", "object"), row.get("split", "")
    is_empty = not any(row[corner] for corner in _CORNERS)
    if not row["image_path"] or (is_empty and suffix_of(row["image_path"]) not in IMAGE_SUFFIXES):
        raise CrowsightError(f"{where}: expected the name of an image, found {row['image_path'][:40]!r}.")
    width, height = (number(row.get(side) or 0, side, where) for side in ("image_width", "image_height"))
    entry = Entry(row["image_path"], file, split_named(split) or split or file_split, int(width), int(height))
    if is_empty:  # an image without objects
        return entry, None
    x1, y1, x2, y2 = (number(row[corner], corner, where) for corner in _CORNERS)
    if not name:
        raise CrowsightError(f"{where}: expected a class, found nothing.")
    if abs(width - (x2 - x1)) <= 1 and abs(height - (y2 - y1)) <= 1 and (x1 > 1 or y1 > 1):
        entry.width = entry.height = 0  # the box's own sides, not the image's
    score = number(row.get("score") or 1, "score", where)
    return entry, Shape((x1, y1, x2, y2), name, line, _ignore_kind(row), {"score": score})


def _ignore_kind(row: dict[str, str]) -> Ignore:
    if (kind := row.get("ignore", "").upper()) in Ignore.__members__:
        return Ignore[kind]
    flags = {"ignore": Ignore.REGION, "iscrowd": Ignore.CROWD, "difficult": Ignore.DIFFICULT}
    return next((ignore for column, ignore in flags.items() if is_set(row.get(column))), Ignore.NONE)


def write(dataset: Dataset, folder: Path) -> list[str]:
    header = [*_REQUIRED, "label", "image_width", "image_height", "split", "ignore"]
    header += ["score"] * bool((dataset.boxes.scores != 1).any())
    kinds = ["", *(kind.name.lower() for kind in Ignore if kind)]
    for split, part in by_split(dataset).items():
        boxes = part.boxes
        corners, names = as_text(boxes.xyxy, ","), class_of_each(boxes, [as_cell(name) for name in dataset.names])
        with (folder / f"{split or 'labels'}.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(header)
            for index, frame in enumerate(part.frames):
                image, facts = as_cell(frame.file_name), (frame.width or "", frame.height or "", as_cell(split))
                rows = [
                    [image, *corners[row].split(","), names[row], *facts, kinds[boxes.ignore[row]], boxes.scores[row]]
                    for row in range(part.offsets[index], part.offsets[index + 1])
                ]
                table.writerows(row[: len(header)] for row in rows or [[image, *[""] * 5, *facts, "", ""]])
    write_names(folder / CLASS_LIST, dataset.names)
    ignored = (~dataset.boxes.is_object).sum()
    return [f"{ignored:,} rows are not objects: other tools must skip those with an `ignore` value."] if ignored else []
