"""Reading Pascal VOC: an XML file an image, and optional lists of the splits."""

import re
from collections import defaultdict
from dataclasses import replace
from xml.etree.ElementTree import Element

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import read_text, read_xml
from crowsight.formats.limits import MAX_IMAGE_LABELS_BYTES
from crowsight.formats.locate import Entry, entry_for, find_by_stem_or
from crowsight.formats.shapes import Shape, gather, is_set, number
from crowsight.formats.sniff import folders_where
from crowsight.formats.splits import TRAINVAL, split_named
from crowsight.formats.tree import Tree, folder_of, image_key, name_of, stem_of

CORNERS = ("xmin", "ymin", "xmax", "ymax")
_IGNORE_KINDS = {"crowd": Ignore.CROWD, "region": Ignore.REGION}
# Not `car_train.txt`, which says which training images hold a car.
_SPLIT_LIST = re.compile(r"(train|val|test)[a-z]*\d*", re.IGNORECASE)


def find(tree: Tree) -> list[str]:
    return folders_where(
        tree.labels(".xml"), lambda start: re.search(r"<annotation[\s>/]", start) and "<annotations" not in start
    )


def read(tree: Tree, files: list[str]) -> Dataset:
    lists = _split_lists(tree)
    images = []
    for entry, shapes in tree.read_each(files, _read_file):
        folder, stem = folder_of(entry.label_file), stem_of(entry.label_file)
        listed = next((stems for base, stems in lists.items() if f"{folder}/".startswith(base)), None)
        splits = [tree.split_of(folder)] if listed is None else listed.get(image_key(stem), [""])
        for split in splits:
            in_split = replace(entry, file_name=entry_for(tree, entry.label_file).file_name, split=split)
            find_by_stem_or(tree, in_split, entry.file_name)
            images.append((in_split, shapes))
    if lists and (unlisted := sum(not entry.split for entry, _ in images)):
        tree.notes.append(f"{unlisted:,} labelled images are in no list of ImageSets, so they belong to no split.")
    labelled = {image_key(stem_of(file)) for file in tree.files(".xml")}
    if lacking := [stem for stems in lists.values() for stem in stems if stem not in labelled]:
        tree.notes.append(f"{len(lacking):,} images in ImageSets have no XML file and were left out: {lacking[0]}, ...")
    return gather(tree, images, _class_names(tree))


def _read_file(file: str) -> tuple[Entry, list[Shape]]:
    root = read_xml(file, MAX_IMAGE_LABELS_BYTES)
    if root.tag != "annotation":
        raise CrowsightError(f"{file} starts with <{root.tag}>; Pascal VOC labels start with <annotation>.")
    width, height = (int(number(_text(root, f"size/{side}") or 0, side, file)) for side in ("width", "height"))
    entry = Entry(_text(root, "filename"), file, "", width, height)
    # Direct children only: a person's <part> has a name and a box of its own.
    return entry, [_shape(element, file, row) for row, element in enumerate(root.findall("object"), 1)]


def _shape(element: Element, file: str, row: int) -> Shape:
    where, name, box = f"{file}, object {row}", _text(element, "name"), element.find("bndbox")
    if not name or box is None:
        raise CrowsightError(f"{where}: expected a <name> and a <bndbox>, but one of them is missing.")
    x1, y1, x2, y2 = (number(box.findtext(corner), f"<{corner}>", where) for corner in CORNERS)
    # Pixels count from 1. Tools that count from 0 write a 0 at the edge, which is not outside the image.
    x1, y1 = (0 if 0 <= low < 1 else low - 1 for low in (x1, y1))
    ignore = Ignore.NONE
    if is_set(element.findtext("difficult")):
        ignore = _IGNORE_KINDS.get(_text(element, "ignore_kind"), Ignore.DIFFICULT)
    flags = {
        "truncation": int(is_set(element.findtext("truncated"))),
        "occlusion": int(is_set(element.findtext("occluded"))),
    }
    return Shape((x1, y1, x2, y2), name, row, ignore, flags)


def _text(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _split_lists(tree: Tree) -> dict[str, dict[str, list[str]]]:
    """For each folder that has ImageSets, the splits of each image."""
    lists: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for file in tree.files(".txt"):
        place = re.search(r"(?<=/)imagesets(/main)?/[^/]+$", file, re.IGNORECASE)
        if place and _SPLIT_LIST.fullmatch(stem_of(file)) and (split := split_named(stem_of(file))):
            for line in filter(None, map(str.strip, read_text(file).splitlines())):
                splits = lists[file[: place.start()]].setdefault(image_key(line.replace("\\", "/")), [])
                splits += [split] * (split not in splits)
    for stems in lists.values():
        for splits in stems.values():
            if TRAINVAL in splits and len(splits) > 1:
                splits.remove(TRAINVAL)
    return lists


def _class_names(tree: Tree) -> list[str]:
    """The classes in order, from the `labelmap.txt` that CVAT and Crowsight write."""
    for file in tree.files(".txt"):
        if name_of(file) == "labelmap.txt":
            lines = [line for line in read_text(file).splitlines() if line.strip() and not line.startswith("#")]
            return [name for name in (line.rsplit(":", 3)[0].strip() for line in lines) if name != "background"]
    return []
