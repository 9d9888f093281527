"""Finding the image that a label file means."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from crowsight.core.errors import CrowsightError
from crowsight.formats.splits import TRAINVAL, split_named
from crowsight.formats.tree import IMAGE_FOLDERS, Tree, folder_of, image_key, name_of, stem_of, suffix_of
from crowsight.images.read import IMAGE_SUFFIXES


@dataclass(slots=True)
class Entry:
    """What the labels say of one image, before it is found and becomes a `Frame`."""

    file_name: str
    """Without a suffix where the format gives only the stem."""
    label_file: str
    split: str = ""
    width: int = 0
    height: int = 0
    id: int | str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    path: str | None = None

    def __post_init__(self) -> None:
        self.file_name = self.file_name.replace("\\", "/").removeprefix("./")


def entry_for(tree: Tree, label_file: str) -> Entry:
    """The entry of a label file that is named after its image."""
    return Entry(tree.inner_name(label_file).rpartition(".")[0], label_file, tree.split_of(folder_of(label_file)))


def locate_images(tree: Tree, entries: Sequence[Entry]) -> list[int]:
    """Set each entry's path where its image exists. Returns the indices of the entries that are not repeats."""
    for entry in entries:
        entry.path = entry.path or find_image(tree, entry)
    repeats = set()
    claims = [entry.path or entry.file_name for entry in entries]
    if len(set(claims)) < len(claims):
        rivals: dict[object, list[int]] = defaultdict(list)
        for index, entry in enumerate(entries):
            rivals[entry.path or (folder_of(entry.label_file), entry.file_name)].append(index)
        repeats = {index for group in rivals.values() if len(group) > 1 for index in _settle(entries, group)}
    return [index for index in range(len(entries)) if index not in repeats]


def find_image(tree: Tree, entry: Entry) -> str | None:
    """The image of that stem, in any letter case and with any suffix. Among namesakes the nearest wins."""
    name = entry.file_name
    if (name.startswith(("/", "../")) or name[1:3] == ":/") and suffix_of(name) in IMAGE_SUFFIXES:
        for base in (folder_of(entry.label_file), tree.root):
            path = Path(os.path.normpath(Path(base, name)))
            if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
                return path.as_posix()
    if not tree.images:
        return None
    key = image_key(name)
    namesakes = tree.images_by_key.get(key) or tree.images_by_key.get(name_of(name).lower())  # as for 1.png.jpg
    if not namesakes or len(namesakes) == 1:
        return namesakes[0] if namesakes else None
    # A thousand clips each have a frame 1: rank only those in a folder that the entry mentions.
    folders = folder_of(name).lower().split("/")[-2:] + entry.label_file.lower().split("/")[-3:-1]
    nearby = (tree.namesakes_by_folder.get((folder, key)) for folder in folders)
    fewest: list[str] = min((images for images in nearby if images), key=len, default=namesakes)
    return max(fewest, key=lambda image: _likeness(entry, image))


def unlabelled_images(tree: Tree, entries: Sequence[Entry]) -> list[str]:
    """The images that lie among labelled ones, but that no entry claims."""
    labelled = {entry.path for entry in entries if entry.path}
    folders = set() if tree.is_file else {folder_of(path) for path in labelled}
    return [image for image in tree.images if image not in labelled and folder_of(image) in folders]


def find_by_stem_or(tree: Tree, entry: Entry, stated_name: str) -> None:
    """Files get renamed in pairs, so the image named like the label file beats the one named inside it."""
    entry.path = find_image(tree, entry)
    if not entry.path and stated_name:
        entry.file_name = stated_name.replace("\\", "/")


def _likeness(entry: Entry, image: str) -> tuple[object, ...]:
    in_image_folder = not IMAGE_FOLDERS.isdisjoint(_parts(folder_of(image)))
    same_name = name_of(entry.file_name) in (name_of(image), stem_of(image))
    beside = folder_of(image) == folder_of(entry.label_file)
    depth = image.count("/") if name_of(entry.file_name) == name_of(image) else 0  # `1.jpg` is not `images/1.jpg`
    return _nearness(entry, image), same_name, beside, -depth, in_image_folder, -len(image)


def _nearness(entry: Entry, image: str) -> tuple[int, int]:
    parts = _parts(folder_of(image))
    named = len(parts & _parts(folder_of(entry.file_name)))
    return named, len(parts & _parts(f"{folder_of(entry.label_file)}/{entry.split}"))


@lru_cache(maxsize=4096)
def _parts(folder: str) -> frozenset[str]:
    """A folder's parts, and the splits that they name."""
    parts = [part for part in folder.lower().split("/") if part]
    return frozenset(parts) | {f"/{split}" for split in map(split_named, parts[-3:]) if split}


def _settle(entries: Sequence[Entry], rivals: list[int]) -> list[int]:
    """Decide between entries that claim one image, and return those to leave out."""
    # Lists such as `all` and `trainval` repeat the images of the proper splits.
    ranks = [{"train": 2, "val": 2, "test": 2, TRAINVAL: 1}.get(entries[index].split, 0) for index in rivals]
    if repeats := [index for index, rank in zip(rivals, ranks, strict=True) if rank < max(ranks)]:
        return repeats + _settle(entries, [index for index in rivals if index not in repeats])
    claimants = [entries[index] for index in rivals]
    if image := claimants[0].path:
        # Where val/1.jpg is missing, train/1.jpg must not stand in for it.
        nearest = max(_nearness(entry, image) for entry in claimants)
        for entry in claimants:
            entry.path = image if _nearness(entry, image) == nearest else None
        claimants = [entry for entry in claimants if entry.path]
    first_in_split: dict[str, Entry] = {}
    for entry in claimants:
        first = first_in_split.setdefault(entry.split, entry)
        if first.label_file != entry.label_file:
            raise CrowsightError(
                f"Both {first.label_file} and {entry.label_file} label the image {entry.file_name}. "
                "Name the annotation file or folder to read, or move the other one away."
            )
    return []
