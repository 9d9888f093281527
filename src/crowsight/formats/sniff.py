"""Telling a folder's format from the start of a few of its files."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice

from crowsight.formats.class_lists import CLASS_LIST_NAMES
from crowsight.formats.documents import glimpse
from crowsight.formats.tables import split_rows
from crowsight.formats.tree import Tree, folder_of, name_of

# Several, so that one broken file gets its own message and does not hide the whole folder.
_FILES_TO_TRY = 12
_USUAL_FOLDERS = {"yolo": "labels", "visdrone": "annotations", "dota": "labeltxt"}
_LISTS = ("train", "val", "valid", "test", "trainval")
_NOTES = ("readme", "license", "licence", "notes", "readme.dataset", "readme.roboflow", "requirements")
_NOT_LABELS = frozenset({*CLASS_LIST_NAMES, *(f"{stem}.txt" for stem in (*_LISTS, *_NOTES))})
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def by_folder(files: Iterable[str]) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for file in files:
        folders.setdefault(folder_of(file), []).append(file)
    return folders


def starts(files: Iterable[str]) -> Iterable[str]:
    """The starts of the first few files that are not blank."""
    return islice(filter(str.strip, map(glimpse, files)), _FILES_TO_TRY)


def folders_where(files: Iterable[str], matches: Callable[[str], object]) -> list[str]:
    """All the files of each folder in which some file's start matches."""
    return [file for group in by_folder(files).values() if any(map(matches, starts(group))) for file in group]


def text_labels(tree: Tree, format: str) -> list[str]:
    """The `.txt` files of YOLO, VisDrone or DOTA. These differ in their rows, and by custom in their folders."""
    files = [file for file in tree.labels(".txt") if name_of(file).lower() not in _NOT_LABELS]
    usual, elsewhere = [], []
    for folder, group in by_folder(files).items():
        parts = {part.partition("-")[0] for part in f"{tree.source.name}/{tree.relative(folder)}".lower().split("/")}
        is_usual = _USUAL_FOLDERS[format] in parts
        seen = Counter(filter(None, map(_format_of_rows, starts(group))))
        if seen.most_common(1)[0][0] == format if seen else is_usual:
            (usual if is_usual else elsewhere).append(group)
    # Rows elsewhere are then a detector's results.
    return [file for group in usual or elsewhere for file in group]


def _format_of_rows(start: str) -> str | None:
    for _, fields in islice(split_rows(start), 3):
        kinds = "".join("n" if _NUMBER.fullmatch(field) else "w" for field in fields)
        if re.fullmatch("n{8}w[nw]?", kinds):
            return "dota"
        if re.fullmatch("n{5}(nn)*|n{6}", kinds) and all(abs(float(field)) <= 2 for field in fields[1:5]):
            return "yolo" if len(fields) != 6 else None
        if kinds == "n" * 8:
            return "visdrone" if float(fields[6]) >= 0 else None  # results have a truncation of -1
    return "dota" if start.startswith(("imagesource:", "gsd:")) else None
