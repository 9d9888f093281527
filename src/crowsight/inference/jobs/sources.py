"""From what a user names (files, folders, patterns, datasets) to a list of files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log
from crowsight.formats.load import load_dataset
from crowsight.formats.registry import FORMATS
from crowsight.formats.tree import Tree, name_of, suffix_of
from crowsight.images.read import IMAGE_SUFFIXES

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv"})
_READABLE = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_UNREADABLE = (".heic", ".heif", ".avif", ".gif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raw")
_LABEL_SUFFIXES = (".json", ".yaml", ".yml", ".xml", ".csv", ".txt")

Source = str | Path | Dataset


class Input(NamedTuple):
    """One file to search. A job may hold a million, so it is no more than its path."""

    file: str
    name_starts: int
    id: int | str | None = None
    """The image id that its dataset gives it."""

    @property
    def name(self) -> str:
        """The path relative to its source, with forward slashes."""
        return printable(self.file[self.name_starts :])

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def is_video(self) -> bool:
        return suffix_of(self.file) in VIDEO_SUFFIXES


class Listing(NamedTuple):
    inputs: list[Input]
    dataset: Dataset | None = None
    """The dataset that the inputs belong to, if any."""


def list_sources(sources: Sequence[Source], split: str | None = None) -> Listing:
    """Every file once, in a fixed order, under a name of its own."""
    listings = [_list(source, split) for source in sources]
    inputs = [each for listing in listings for each in listing.inputs]
    if len(listings) > 1 or listings[0].dataset:
        first: dict[str, Input] = {}
        inputs = [each for each in inputs if first.setdefault(each.file, each) is each]
        if Counter(each.name for each in inputs).most_common(1)[0][1] > 1:
            files = [each.file for each in inputs]
            shared = os.path.commonprefix(files).rfind("/") + 1  # noqa: RUF071 (`commonpath` fails across drives)
            inputs = [each._replace(name_starts=shared) for each in inputs]
    return Listing(inputs, next((listing.dataset for listing in listings if listing.dataset), None))


def printable(text: str) -> str:
    """A file name may hold bytes that are not UTF-8, which no result file could."""
    return os.fsencode(text).decode(errors="backslashreplace")


def _list(source: Source, split: str | None) -> Listing:
    if isinstance(source, Dataset):
        return _list_dataset(source, split)
    path = Path(source).expanduser()
    if path.is_file() and path.suffix.lower() in _LABEL_SUFFIXES:
        return _list_dataset(load_dataset(path), split)
    if path.is_dir():
        return _list_folder(path, split)
    if split:
        raise CrowsightError(f"--split needs a dataset, but {source} is not one.")
    if path.is_file():
        file = _absolute(path)
        return Listing([Input(file, file.rfind("/") + 1)])
    return Listing(_list_pattern(path))


def _list_folder(folder: Path, split: str | None) -> Listing:
    """All that lies in the folder. Labels there lend their ids, but never hide an image."""
    tree = Tree(folder)
    files, start = sorted(tree.labels(*_READABLE)), len(tree.source.as_posix().rstrip("/")) + 1
    for note in tree.notes:
        log.warning("%s", note)
    if others := tree.labels(*_UNREADABLE):
        log.warning("Left out %d file(s) of a type that cannot be read, such as %s.", len(others), others[0])
    dataset = load_dataset(folder) if split else _dataset_in(folder, tree)
    if dataset and (split or not files):
        inputs, inside = _list_dataset(dataset, split).inputs, set(files)
        return Listing([each._replace(name_starts=start) if each.file in inside else each for each in inputs], dataset)
    if not files:
        raise CrowsightError(f"{folder} holds no images or videos. Looked for: {' '.join(sorted(_READABLE))}.")
    frames = dataset.frames if dataset else ()
    if missing := [frame.file_name for frame in frames if frame.path is None]:
        log.warning("The labels name %d image(s) that were not found, such as %s.", len(missing), missing[0])
    ids = {_absolute(frame.path): frame.id for frame in frames if frame.path and frame.origin is None}
    return Listing([Input(file, start, ids.get(file)) for file in files], dataset)


def _dataset_in(folder: Path, tree: Tree) -> Dataset | None:
    try:
        has_labels = tree.labels(*_LABEL_SUFFIXES) and any(each.reader.find(tree) for each in FORMATS.values())
        return load_dataset(folder) if has_labels else None
    except CrowsightError as error:
        log.info("The labels in %s lend no ids to the results: %s", folder, error)
        return None


def _list_dataset(dataset: Dataset, split: str | None) -> Listing:
    inputs = []
    for frame in (dataset.split(split) if split else dataset).frames:
        file = _absolute(frame.path) if frame.path else frame.file_name
        name = frame.file_name if f"/{file}".endswith(f"/{frame.file_name}") else name_of(file)
        inputs.append(Input(file, len(file) - len(name), frame.id if frame.origin is None else None))
    if not inputs:
        raise CrowsightError(f"{dataset.source or 'The dataset'} has no images.")
    return Listing(inputs, dataset)


def _list_pattern(pattern: Path) -> list[Input]:
    wild = [index for index, part in enumerate(pattern.parts) if re.search(r"[*?[]", part)]
    if not wild:
        raise CrowsightError(f"{pattern} does not exist. Name images, videos, folders or a pattern, on this machine.")
    root = _absolute(Path(*pattern.parts[: wild[0]])).rstrip("/")
    # `Path.glob` would match hidden files, and `**` alone only folders.
    matches = glob.glob(str(Path(*pattern.parts[wild[0] :])), root_dir=root or "/", recursive=True)  # noqa: PTH207
    files = sorted({file for match in matches for file in _files_at(Path(f"{root}/{match}"))})
    if not files:
        raise CrowsightError(f"{pattern} matches no images or videos.")
    return [Input(file, len(root) + 1) for file in files]


def _files_at(path: Path) -> Iterable[str]:
    if path.is_dir():
        return Tree(path).labels(*_READABLE)
    return [_absolute(path)] if path.suffix.lower() in _READABLE else []


def _absolute(path: Path) -> str:
    return Path(os.path.normpath(path.absolute())).as_posix()
