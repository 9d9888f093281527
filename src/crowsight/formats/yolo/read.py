"""Reading YOLO text, with a config or without."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Dataset
from crowsight.formats.assemble import assemble
from crowsight.formats.class_lists import CLASS_LIST
from crowsight.formats.documents import read_text
from crowsight.formats.limits import MAX_UNNAMED_CLASSES
from crowsight.formats.locate import Entry, entry_for, find_image, unlabelled_images
from crowsight.formats.numbered import read_numbered
from crowsight.formats.sniff import text_labels
from crowsight.formats.tree import Tree, folder_of, suffix_of
from crowsight.formats.yolo.config import CONFIG_SUFFIXES, Config, config_files, read_config, resolve

_COLUMNS = ("class", "x centre", "y centre", "width", "height")
# Sloppy labels overhang their image a little; beyond this they are not fractions at all.
_LARGEST_FRACTION = 2


def find(tree: Tree) -> list[str]:
    configs = config_files(tree.labels(*CONFIG_SUFFIXES))
    # A config in a folder without YOLO labels is a leftover, unless it is all there is.
    return text_labels(tree, "yolo") or (configs if tree.is_file or not tree.images else [])


def read(tree: Tree, files: list[str]) -> Dataset:
    config = read_config(tree)
    if suffix_of(files[0]) in CONFIG_SUFFIXES:
        entries = [entry for entry in _entries_of_config(tree, config) if entry.split or not config.splits]
    else:
        entries = _with_listed_splits(tree, config, _entries(tree, files), partial=tree.source != Path(tree.root))
    if {entry.split for entry in entries} == {"train"} and not tree.split_of(folder_of(entries[0].label_file)):
        entries = [replace(entry, split="") for entry in entries]  # a config must have `train`, splits or not
    return read_entries(tree, entries, config)


def read_entries(tree: Tree, entries: Sequence[Entry], config: Config) -> Dataset:
    names = config.names
    rows = read_numbered(tree, entries, _COLUMNS, (lambda row: row[:5]) if config.has_keypoints else _polygon_as_box)
    rows.require_classes(
        tree, 0, len(names) or MAX_UNNAMED_CLASSES, "Correct the row, or add the class to the list of names."
    )
    are_fractions = (np.abs(rows.values[:, 1:]) <= _LARGEST_FRACTION).all(axis=1)
    for row in np.flatnonzero(~are_fractions):
        tree.fault(
            f"{entries[rows.frame_index[row]].label_file}, row {rows.lines[row]}: expected fractions of the image "
            f"from 0 to 1, found {rows.values[row, 1:].tolist()}. Divide pixels by the image's width and height."
        )
    rows.keep(are_fractions)
    labels, centres, sides = rows.values[:, 0].astype(int), rows.values[:, 1:3], rows.values[:, 3:]
    if not names:
        names = [str(label) for label in range(labels.max(initial=-1) + 1)]
        tree.notes.append(f"The classes are known only by number. To name them, add a data.yaml or {CLASS_LIST}.")
    distinct = {name: label for label, name in enumerate(dict.fromkeys(names))}
    labels = np.array([distinct[name] for name in names], int)[labels]
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    boxes = Boxes(corners, labels, names=list(distinct), columns={"row": rows.lines})
    return assemble(tree, entries, boxes, rows.frame_index, fractions=corners)


def _polygon_as_box(values: list[float]) -> list[float]:
    if len(values) < 7 or len(values) % 2 == 0:
        return values
    x1, y1, x2, y2 = min(values[1::2]), min(values[2::2]), max(values[1::2]), max(values[2::2])
    return [values[0], (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]


def _entries(tree: Tree, files: list[str]) -> list[Entry]:
    """An entry a label file, and one for each image that lies among labelled ones without any: a background."""
    entries = [entry_for(tree, file) for file in files]
    for entry in entries:
        entry.path = find_image(tree, entry)
    if backgrounds := unlabelled_images(tree, entries):
        tree.notes.append(f"{len(backgrounds):,} images have no label file, and count as images without objects.")
    return entries + [_background(tree, image) for image in backgrounds]


def _background(tree: Tree, image: str) -> Entry:
    return Entry(tree.inner_name(image), "", tree.split_of(folder_of(image)), path=image)


def _entries_of_config(tree: Tree, config: Config) -> list[Entry]:
    """The dataset that a config describes, which need not lie beside it."""
    places = [resolve(tree, path, config.base) for paths in config.splits.values() for path in paths]
    folders = [Path(place) for place in places if place and Path(place).is_dir()]
    folders = [_above_images(folder) for folder in folders if not folder.is_relative_to(config.base)] or [
        Path(config.base)
    ]
    entries = []
    for folder in dict.fromkeys(folders):
        part = tree.at(folder)
        entries += _with_listed_splits(
            part, config, _entries(part, text_labels(part, "yolo")), partial=len(folders) > 1
        )
    return entries


def _above_images(folder: Path) -> Path:
    return next((part.parent for part in (folder, folder.parent) if part.name == "images"), folder)


def _with_listed_splits(tree: Tree, config: Config, entries: list[Entry], partial: bool) -> list[Entry]:
    """Give the entries the splits that the config lists. With `partial`, the lists reach beyond the entries."""
    members = {split: dict.fromkeys(_listed(tree, config, split)) for split in config.splits}
    members = {split: images for split, images in members.items() if images}
    if "val" in members and members["val"].keys() == members.get("train", {}).keys():
        tree.notes.append(f"{config.file or tree.source} lists the same images for train and val, so val is not used.")
        del members["val"]
    placed, unlisted = [], 0
    for entry in entries:
        splits = [split for split, images in members.items() if entry.path in images]
        if not splits and entry.path and entry.split in ("", *members) and members:
            entry.split, unlisted = "", unlisted + 1
        placed += [entry] if splits in ([], [entry.split]) else [replace(entry, split=split) for split in splits]
    if unlisted:
        tree.notes.append(f"{unlisted:,} images are in no list of train, val or test images, so they have no split.")
    known = {entry.path for entry in entries}
    for split, images in () if partial else members.items():
        placed += [replace(_background(tree, image), split=split) for image in images if image not in known]
    return placed


def _listed(tree: Tree, config: Config, split: str) -> Iterator[str]:
    """The images of a split that lie in the tree."""
    for written in config.splits[split]:
        place = resolve(tree, written, config.base or tree.root)
        if place and Path(place).is_file():
            lines = filter(None, map(str.strip, read_text(place).splitlines()))
            yield from filter(None, (find_image(tree, Entry(line, place, split)) for line in lines))
        elif place:
            yield from (image for image in tree.images if image.startswith(f"{place}/"))
        elif (
            split != "test"
            and (note := f"{config.file}: {split} is {written!r}, which was not found.") not in tree.notes
        ):
            tree.notes.append(note)
