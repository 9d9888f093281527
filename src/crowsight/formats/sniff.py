"""Telling a folder's format from the start of a few of its files."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from weakref import WeakKeyDictionary

from crowsight.formats.class_lists import CLASS_LIST_NAMES
from crowsight.formats.documents import glimpse
from crowsight.formats.tables import split_rows
from crowsight.formats.tree import Tree, folder_of, image_key, name_of, stem_of

# Several, so that one broken file gets its own message and does not hide the whole folder.
_FILES_TO_TRY = 12
_USUAL_FOLDERS = {"labels": "yolo", "annotations": "visdrone", "labeltxt": "dota"}
_DOTA_HEADERS = ("imagesource:", "gsd:")
_NOT_LABELS = frozenset({*CLASS_LIST_NAMES, "train.txt", "val.txt", "valid.txt", "test.txt", "trainval.txt"})
_ROW_OF_NUMBERS = re.compile(r'^[ \t"]*-?\d[\d.]*[ \t,;"]+-?\d', re.MULTILINE)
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
    folders = _text_folders(tree)
    ours = [folder for folder in folders if folder.rows == format]
    if not ours:
        return []
    # A split whose files are all blank or broken still belongs to the dataset.
    ours += [folder for folder in folders if not folder.rows and folder.place == format]
    # Beside the usual folder, rows elsewhere are a detector's results.
    ours = [folder for folder in ours if folder.is_usual and folder.place == format] or ours
    return sorted(file for folder in ours for file in folder.files)


def likely_text_labels(tree: Tree) -> dict[str, list[str]]:
    """By their place alone, for each format, the files that are meant as labels."""
    files: dict[str, list[str]] = {}
    for folder in _text_folders(tree):
        if folder.place:
            files.setdefault(folder.place, []).extend(folder.files)
    return files


@dataclass
class _TextFolder:
    files: list[str]
    rows: str | None
    """The format that the rows look like."""
    place: str | None
    """The format whose labels lie in such a folder. Those beside their images are YOLO's."""
    is_usual: bool


# Three formats ask about the same files.
_SORTED: WeakKeyDictionary[Tree, list[_TextFolder]] = WeakKeyDictionary()


def _text_folders(tree: Tree) -> list[_TextFolder]:
    if tree in _SORTED:
        return _SORTED[tree]
    folders = []
    for folder, files in by_folder(file for file in tree.labels(".txt") if _may_be_labels(tree, file)).items():
        parts = [part.partition("-")[0] for part in f"{name_of(tree.root)}/{tree.relative(folder)}".lower().split("/")]
        usual = next((_USUAL_FOLDERS[part] for part in reversed(parts) if part in _USUAL_FOLDERS), None)
        images = (image for file in files for image in tree.images_by_key.get(image_key(stem_of(file)), ()))
        is_flat = not usual and (tree.is_file or any(folder_of(image) == folder for image in images))
        seen = Counter(filter(None, map(_format_of_rows, starts(files))))
        rows = seen.most_common(1)[0][0] if seen else None
        folders.append(_TextFolder(files, rows, "yolo" if is_flat else usual, bool(usual)))
    _SORTED[tree] = folders
    return folders


def _may_be_labels(tree: Tree, file: str) -> bool:
    """Labels are named after an image, or with a number, or else start with numbers; a README does none of it."""
    stem = stem_of(file)
    if tree.is_file or image_key(stem) in tree.images_by_key or re.search(r"\d", stem):
        return True
    if name_of(file).lower() in _NOT_LABELS:
        return False
    start = glimpse(file)
    return not start.strip() or start.startswith(_DOTA_HEADERS) or bool(_ROW_OF_NUMBERS.search(start[:256]))


def _format_of_rows(start: str) -> str | None:
    for _, fields in islice(split_rows(start), 3):
        kinds = "".join("n" if _NUMBER.fullmatch(field) else "w" for field in fields)
        if re.fullmatch("n{8}w[nw]?", kinds):
            return "dota"
        if re.fullmatch("n{5}(nn)*|n{6}", kinds) and all(abs(float(field)) <= 2 for field in fields[1:5]):
            return "yolo" if len(fields) != 6 else None
        if kinds == "n" * 8:
            return "visdrone" if float(fields[6]) >= 0 else None  # results have a truncation of -1
    return "dota" if start.startswith(_DOTA_HEADERS) else None
