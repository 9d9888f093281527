"""The layout of the YOLOv3 study: `train.csv` and `test.csv` pair each image with its file of YOLO rows."""

import re

from crowsight.core.dataset import Dataset
from crowsight.formats.documents import glimpse, read_text
from crowsight.formats.locate import Entry
from crowsight.formats.sniff import by_folder
from crowsight.formats.tables import csv_rows
from crowsight.formats.tree import Tree, name_of
from crowsight.formats.yolo.config import read_config
from crowsight.formats.yolo.read import read_entries

_PAIR = re.compile(r'^"?[^,;\t\n]+\.\w{3,4}"? *([,;\t]) *"?[^,;\t\n]+\.txt"?[,;\s]*$', re.IGNORECASE | re.MULTILINE)


def find(tree: Tree) -> list[str]:
    files = [file for file in tree.labels(".csv") if _PAIR.search(glimpse(file))]
    # Lists such as `8examples.csv` repeat a few images of the splits.
    return [file for file in files if tree.split_of(file)] or files


def read(tree: Tree, files: list[str]) -> Dataset:
    # Files in `labels` come last, and so win over namesakes.
    folders = sorted(by_folder(tree.files(".txt")).items(), key=lambda item: name_of(item[0]).lower() == "labels")
    label_files = {name_of(file).lower(): file for _, group in folders for file in group}
    entries = []
    for file in files:
        first_pair = _PAIR.search(glimpse(file))
        past_header = False
        for line, cells in csv_rows(file, read_text(file), first_pair[1] if first_pair else ","):
            image, labels = [*cells, ""][:2]
            past_header = past_header or labels.lower().endswith(".txt")
            if label_file := label_files.get(name_of(labels.replace("\\", "/")).lower()):
                entries.append(Entry(image, label_file, tree.split_of(file)))
            elif past_header:
                tree.fault(f"{file}, row {line}: expected an image and its label file, but found no file {labels!r}.")
    return read_entries(tree, entries, read_config(tree))
