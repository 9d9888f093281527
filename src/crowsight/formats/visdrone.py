"""VisDrone-DET: `images/X.jpg` and `annotations/X.txt`."""

from pathlib import Path

import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.dataset import Dataset
from crowsight.formats.assemble import assemble
from crowsight.formats.class_lists import CLASS_LIST, listed_classes, write_names
from crowsight.formats.locate import entry_for
from crowsight.formats.numbered import read_numbered
from crowsight.formats.sniff import text_labels
from crowsight.formats.tree import Tree
from crowsight.formats.writing import as_text, as_xywh, by_frame, level, write_labels

NAMES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
OTHERS = "others"
"""The key in `Frame.meta` of the rows of category 11, which is neither a class nor an ignore region."""
_OTHERS_CATEGORY = 11
COLUMNS = ("left", "top", "width", "height", "score", "category", "truncation", "occlusion")

IMAGE_FOLDER = "{split}/images"
KEEPS_SUBFOLDERS = False
HOLDS = frozenset({"crowd", "region", "occlusion", "truncation", OTHERS})


def find(tree: Tree) -> list[str]:
    return text_labels(tree, "visdrone")


def read(tree: Tree, files: list[str]) -> Dataset:
    names = listed_classes(tree) or list(NAMES)
    entries = [entry_for(tree, file) for file in files]
    rows = read_numbered(tree, entries, COLUMNS, lambda values: [*values, 0, 0] if len(values) == 6 else values)
    others = (rows.values[:, 5] == _OTHERS_CATEGORY) & (len(names) < _OTHERS_CATEGORY)
    for index, values in zip(rows.frame_index[others], rows.values[others].tolist(), strict=True):
        entries[index].meta.setdefault(OTHERS, []).append(values)
    if others.any():
        tree.notes.append(
            f'{others.sum():,} boxes of VisDrone\'s "others" count as neither objects nor ignore regions.'
        )
    rows.keep(~others)
    rows.require_classes(tree, 5, len(names) + 1, f"For classes of your own, list them in {CLASS_LIST}.")
    x, y, width, height, score, category, truncation, occlusion = rows.values.clip(-1e9, 1e9).T
    boxes = Boxes(
        np.stack([x, y, x + width, y + height], axis=1),
        category - 1,
        names=names,
        ignore=np.select([category == 0, score == 0], [Ignore.REGION, Ignore.CROWD], Ignore.NONE),
        columns={"row": rows.lines, "truncation": truncation.astype(np.int32), "occlusion": occlusion.astype(np.int32)},
    )
    return assemble(tree, entries, boxes, rows.frame_index)


def write(dataset: Dataset, folder: Path) -> list[str]:
    boxes, notes = dataset.boxes, []
    if set(dataset.names) <= set(NAMES):
        categories = [NAMES.index(name) + 1 for name in dataset.names]
    else:
        categories = list(range(1, len(dataset.names) + 1))
        write_names(folder / CLASS_LIST, dataset.names)
        notes.append(f"The classes are not VisDrone's own, so {CLASS_LIST} names the categories from 1 on.")
    category = np.array([*categories, 0])[boxes.labels]
    flags = boxes.is_object, category, level(boxes, "truncation"), level(boxes, "occlusion")
    lines = [f"{line}\n" for line in as_text(np.column_stack([as_xywh(boxes.xyxy), *flags]), ",")]
    keeps_others = max(categories, default=0) < _OTHERS_CATEGORY
    for frame, text in by_frame(dataset, lines):
        if keeps_others and OTHERS in frame.meta:
            text += "".join(f"{line}\n" for line in as_text(np.array(frame.meta[OTHERS]), ","))
        write_labels(folder / frame.split / "annotations", frame, ".txt", text)
    if of_one_class := ((boxes.ignore == Ignore.REGION) & (category > 0)).sum():
        notes.append(f"{of_one_class:,} ignore regions of one class were written as crowds, and so stay ignored.")
    return notes
