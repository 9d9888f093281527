"""The layout of the YOLOv3 study: `train.csv` and `test.csv` pair each image with its file of YOLO rows."""

from crowsight.core.dataset import Dataset
from crowsight.formats.documents import glimpse, read_text
from crowsight.formats.locate import Entry
from crowsight.formats.sniff import by_folder
from crowsight.formats.tables import csv_rows
from crowsight.formats.tree import Tree, name_of, suffix_of
from crowsight.formats.yolo.config import read_config
from crowsight.formats.yolo.read import read_entries
from crowsight.images.read import IMAGE_SUFFIXES


def find(tree: Tree) -> list[str]:
    files = [file for file in tree.labels(".csv") if _delimiter(file)]
    # Lists such as `8examples.csv` repeat a few images of the splits.
    return [file for file in files if tree.split_of(file)] or files


def read(tree: Tree, files: list[str]) -> Dataset:
    # Files in `labels` come last, and so win over namesakes.
    folders = sorted(by_folder(tree.files(".txt")).items(), key=lambda item: name_of(item[0]).lower() == "labels")
    label_files = {name_of(file).lower(): file for _, group in folders for file in group}
    entries = []
    for file in files:
        past_header = False
        for line, cells in csv_rows(file, read_text(file), _delimiter(file) or ","):
            image, labels = _pair(cells)
            past_header = past_header or bool(image or labels)
            label_file = label_files.get(name_of(labels.replace("\\", "/")).lower())
            if image and label_file:
                entries.append(Entry(image, label_file, tree.split_of(file)))
            elif past_header:
                found = f"no file {labels!r}" if image and labels else repr(",".join(cells)[:120])
                tree.fault(f"{file}, row {line}: expected an image and its label file, but found {found}.")
    return read_entries(tree, entries, read_config(tree))


def _pair(cells: list[str]) -> tuple[str, str]:
    """The image and the label file, in whichever columns they stand."""
    cells = [cell.strip('" ') for cell in cells]
    image = next((cell for cell in cells if suffix_of(cell) in IMAGE_SUFFIXES), "")
    return image, next((cell for cell in cells if suffix_of(cell) == ".txt"), "")


def _delimiter(file: str) -> str | None:
    lines = glimpse(file).splitlines()
    return next((mark for line in lines for mark in ",;\t" if all(_pair(line.split(mark)))), None)
