"""DOTA v1.0 to v2.0: `images/X.png` and `labelTxt/X.txt`. A box encloses its quadrilateral, as in Task 2."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import corners_of
from crowsight.formats.assemble import REGION_NAME
from crowsight.formats.class_lists import CLASS_LIST, listed_classes, one_line, write_names
from crowsight.formats.documents import read_text
from crowsight.formats.limits import MAX_IMAGE_LABELS_BYTES
from crowsight.formats.locate import Entry, entry_for
from crowsight.formats.shapes import Shape, gather, number
from crowsight.formats.sniff import text_labels
from crowsight.formats.tables import split_rows
from crowsight.formats.tree import Tree, folder_of
from crowsight.formats.writing import as_text, by_frame, class_of_each, write_labels

_V1 = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship"),
    *("tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor"),
    *("swimming-pool", "helicopter"),
)
NAMES = {"1.0": _V1, "1.5": (*_V1, "container-crane"), "2.0": (*_V1, "container-crane", "airport", "helipad")}
_VERSION = re.compile(r"(?:dota|labeltxt)[-_ .]?v?(1[._]?5|1[._]0|2(?:[._]0)?)(?!\d)", re.IGNORECASE)
_HEADERS = ("imagesource", "gsd", "acquisition dates")
# The devkit's splitter marks the pieces of cut objects with 2.
_DIFFICULTY = {"0": Ignore.NONE, "1": Ignore.DIFFICULT, "2": Ignore.REGION}

IMAGE_FOLDER = "{split}/images"
KEEPS_SUBFOLDERS = False
HOLDS = frozenset({"difficult", "region", "polygon", *_HEADERS})


def find(tree: Tree) -> list[str]:
    return text_labels(tree, "dota")


def read(tree: Tree, files: list[str]) -> Dataset:
    images = list(tree.read_each(files, lambda file: _read_file(entry_for(tree, file))))
    used = {shape.name for _, shapes in images for shape in shapes} - {REGION_NAME}
    stated = _VERSION.findall(f"{Path(tree.root).name}/{tree.relative(folder_of(files[0]))}")
    if stated:
        version = ".".join(re.sub(r"\D", "", stated[-1]).ljust(2, "0"))
    else:
        version = next((version for version, names in NAMES.items() if used <= set(names)), "1.0")
    official = NAMES[version] if used <= set(NAMES["2.0"]) else ()
    return replace(gather(tree, images, listed_classes(tree) or official), version=version)


def _read_file(entry: Entry) -> tuple[Entry, list[Shape]]:
    shapes = []
    for line, fields in split_rows(read_text(entry.label_file, MAX_IMAGE_LABELS_BYTES)):
        where = f"{entry.label_file}, row {line}"
        key, is_header, value = " ".join(fields).partition(":")
        if is_header and key.lower() in _HEADERS:
            with suppress(ValueError):  # gsd:null
                entry.meta[key.lower()] = float(value) if key.lower() == "gsd" else value.strip()
            continue
        if len(fields) not in (9, 10) or (fields[9:] or ["0"])[0] not in _DIFFICULTY:
            raise CrowsightError(
                f"{where}: expected x1 y1 x2 y2 x3 y3 x4 y4, a class, and a difficulty of 0, 1 or 2; "
                f"found {' '.join(fields)[:120]!r}."
            )
        polygon = [number(field, "a corner", where) for field in fields[:8]]
        corners = min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])
        shapes.append(Shape(corners, fields[8], line, _DIFFICULTY[(fields[9:] or ["0"])[0]], {"polygon": polygon}))
    return entry, shapes


def write(dataset: Dataset, folder: Path) -> list[str]:
    boxes = dataset.boxes
    names = [re.sub(r'[\s,;"]+', "-", one_line(name)) for name in dataset.names]
    if len(set(names)) < len(names):
        raise CrowsightError(f"dota holds no spaces in class names, and without them some of {names} are the same.")
    upright = corners_of(boxes.xyxy)
    points = boxes.columns.get("polygon", upright).reshape(-1, 4, 2)
    # The outline of a box that was cut or moved no longer belongs to it.
    fits = (np.abs(np.hstack([points.min(axis=1), points.max(axis=1)]) - boxes.xyxy) < 0.01).all(axis=1)
    polygons = as_text(np.where(fits[:, None], points.reshape(-1, 8), upright), " ")
    difficulty = np.select([boxes.is_object, boxes.ignore == Ignore.REGION], [0, 2], 1)
    rows = zip(polygons, class_of_each(boxes, names), difficulty.tolist(), strict=True)
    labels = "labelTxt" if dataset.version in ("", "1.0") else f"labelTxt-v{dataset.version}"
    for frame, text in by_frame(dataset, [f"{polygon} {name} {difficult}\n" for polygon, name, difficult in rows]):
        header = "".join(f"{key}:{one_line(str(frame.meta[key]))}\n" for key in _HEADERS if key in frame.meta)
        write_labels(folder / frame.split / labels, frame, ".txt", header + text)
    write_names(folder / CLASS_LIST, names)
    changed = [f"{old!r} is {new!r}" for old, new in zip(dataset.names, names, strict=True) if old != new]
    notes = [f"dota holds no spaces in class names: {len(changed)} were changed, so {changed[0]}."] if changed else []
    if inverted := (boxes.sides < 0).any(axis=1).sum():
        notes.append(f"dota cannot hold inverted boxes: {inverted:,} will be read with their corners in order.")
    return notes
