"""The files of a dataset, listed once.

Paths are strings with forward slashes here: making a `Path` for each of a million files takes seconds.
"""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from crowsight.core.errors import CrowsightError
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.limits import MAX_FILES, MAX_FOLDER_DEPTH
from crowsight.formats.splits import split_named
from crowsight.images.read import IMAGE_SUFFIXES

T = TypeVar("T")
OUTPUT_MARKER = ".crowsight-output"
"""Marks a dataset that was written inside its source, and must not be read as a part of it."""
IMAGE_FOLDERS = frozenset({"images", "jpegimages"})
PICTURES_MARKER = ".crowsight-pictures"
"""Lies in a folder of drawn pictures, so that they are never taken for data."""

_LABEL_FOLDERS = ("annotations", "labels", "labeltxt")
_NOT_DATA = frozenset({"__MACOSX", "__pycache__", "node_modules", "site-packages"})
# What the user named may lie in a home folder, which must not be searched to the bottom.
_DEPTH_OUTSIDE_SOURCE = 3
_FEW_NAMESAKES = 8


class Tree:
    """Labels are sought in `source`; images and class lists in `root`, which may be a level or two above it."""

    def __init__(self, source: Path, on_fault: Callable[[str], object] | None = None) -> None:
        self.source = Path(os.path.normpath(source.absolute()))
        self.is_file = self.source.is_file()
        folder = self.source.parent if self.is_file else self.source
        self.root = (folder if self._holds_its_images(folder) else _above_labels(folder)).as_posix()
        self.notes: list[str] = []
        self.layers = LayerSettings()
        self.has_faults = False
        self._on_fault = on_fault

    def at(self, folder: Path) -> "Tree":
        """Another folder of the same dataset."""
        other = Tree(folder, self._on_fault)
        other.notes = self.notes
        return other

    def fault(self, message: str) -> None:
        """Refuse labels that cannot be used, unless the caller collects such faults and goes on without them."""
        if self._on_fault is None:
            raise CrowsightError(message)
        self.has_faults = True
        self._on_fault(message)

    def read_each(self, files: Iterable[str], read: Callable[[str], T]) -> Iterator[T]:
        """Read every file; a broken one is a fault."""
        for file in files:
            try:
                yield read(file)
            except CrowsightError as error:
                self.fault(str(error))

    def labels(self, *suffixes: str) -> list[str]:
        """The files with these suffixes that the user pointed at."""
        source = self.source.as_posix()
        if self.is_file:
            return [source] if suffix_of(source) in suffixes else []
        inside = source.rstrip("/") + "/"
        return [file for file in self.files(*suffixes) if file.startswith(inside)]

    def files(self, *suffixes: str) -> list[str]:
        return [file for suffix in suffixes for file in self._by_suffix.get(suffix, ())]

    @cached_property
    def images(self) -> list[str]:
        return sorted(self.files(*IMAGE_SUFFIXES))

    @cached_property
    def images_by_key(self) -> dict[str, list[str]]:
        images: dict[str, list[str]] = {}
        for image in self.images:
            images.setdefault(image_key(image), []).append(image)
        return images

    @cached_property
    def namesakes_by_folder(self) -> dict[tuple[str, str], list[str]]:
        """The images that share their key with many, by the name of a folder just above them and that key."""
        images: dict[tuple[str, str], list[str]] = {}
        for key, namesakes in self.images_by_key.items():
            for image in namesakes if len(namesakes) > _FEW_NAMESAKES else ():
                for folder in image.lower().split("/")[-3:-1]:
                    images.setdefault((folder, key), []).append(image)
        return images

    def relative(self, path: str) -> str:
        return path.removeprefix(self.root).lstrip("/")

    def split_of(self, path: str) -> str:
        """The split that a path names below the root. The root's own name says nothing: `my-test` is no split."""
        return split_named(self.relative(path)) if path.startswith(self.root) else ""

    def inner_name(self, path: str) -> str:
        return without_layout(self.relative(path)) if path.startswith(self.root) else name_of(path)

    def _holds_its_images(self, folder: Path) -> bool:
        return not self.is_file and any((folder / name).is_dir() for name in ("images", "JPEGImages"))

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for count, file in enumerate(self._walk(self.root, ())):
            if count == MAX_FILES:
                raise CrowsightError(f"{self.root} holds over {MAX_FILES:,} files. Name the dataset's own folder.")
            found.setdefault(suffix_of(file), []).append(file)
        return found

    def _walk(self, folder: str, above: tuple[Path, ...]) -> Iterator[str]:
        real = Path(folder).resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):  # a link that leads back up
            return
        if len(above) > MAX_FOLDER_DEPTH:
            raise CrowsightError(f"{folder} lies over {MAX_FOLDER_DEPTH} folders deep. Name the dataset's own folder.")
        with os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing if entry.name[0] != ".")
        for name, is_folder in entries:
            path = f"{folder}/{name}"
            if not is_folder:
                yield path
            elif self._enters(path, len(above)):
                yield from self._walk(path, (*above, real))

    def _enters(self, folder: str, depth: int) -> bool:
        is_inside = Path(folder).is_relative_to(self.source)
        if name_of(folder) in _NOT_DATA or (depth >= _DEPTH_OUTSIDE_SOURCE and not is_inside):
            return False
        if not os.access(folder, os.R_OK | os.X_OK):
            self.notes += [f"{folder} was left out: there is no permission to read it."] * is_inside
            return False
        return not any(Path(folder, sign).exists() for sign in ("model.safetensors", PICTURES_MARKER, OUTPUT_MARKER))


def _above_labels(folder: Path) -> Path:
    """From `data/labels` or `data/labels/train` to `data`, where the images are."""
    for candidate in (folder, folder.parent):
        if candidate.name.lower().partition("-")[0] in _LABEL_FOLDERS:
            return candidate.parent
        if not split_named(candidate.name):
            break
    return folder


def without_layout(path: str) -> str:
    """A path less the folders that only arrange a dataset: `labels/val/clip/1.txt` is `clip/1.txt`."""
    parts = path.split("/")
    arranging = (index + 1 for index, part in enumerate(parts[:-1]) if _arranges(part))
    return "/".join(parts[max(arranging, default=0) :])


@lru_cache(maxsize=4096)
def _arranges(folder: str) -> bool:
    return folder.lower().partition("-")[0] in (*_LABEL_FOLDERS, *IMAGE_FOLDERS) or bool(split_named(folder))


def image_key(name: str) -> str:
    """What an image is looked up by: its stem, in any letter case and either of Unicode's spellings."""
    stem = stem_of(name) if suffix_of(name) in IMAGE_SUFFIXES else name_of(name)
    return (stem if stem.isascii() else unicodedata.normalize("NFC", stem)).lower()


def as_path(path: str) -> Path:
    """Like `Path`, but a folder is parsed once, not once for each of its files."""
    folder, _, name = path.rpartition("/")
    return _folder_path(folder) / name


@lru_cache(maxsize=64)
def _folder_path(folder: str) -> Path:
    return Path(f"{folder}/")


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def stem_of(path: str) -> str:
    name = name_of(path)
    return name.rpartition(".")[0] or name


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()
