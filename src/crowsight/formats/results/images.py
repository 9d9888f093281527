"""Finding the frame that a row of results means."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from crowsight.core.dataset import Frame
from crowsight.formats.results.rows import Key

Parts = tuple[str, ...]


class FrameFinder:
    """By file name where the row has one, else by id. Either side's name may have more folders in front."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames = frames
        self._by_ending: dict[int, dict[Parts, list[int]]] = {}

    def find(self, key: Key) -> list[int]:
        """Every frame that fits."""
        name, image_id = key
        if name is not None:
            return self._named(name)
        # Where labels have no ids, tools use the file's stem, as a number if it is one.
        return self._by_id.get(str(image_id)) or (self._named(image_id) if isinstance(image_id, str) else [])

    def _named(self, name: str) -> list[int]:
        parts = _parts(name)
        if exact := self._by_name.get(parts):
            return exact
        if len(parts) not in self._by_ending:
            self._by_ending[len(parts)] = _index([path[-len(parts) :] for path in self._paths])
        if endings := self._by_ending[len(parts)].get(parts):
            return endings
        for skipped in range(1, len(parts)):
            if shorter := self._by_name.get(parts[skipped:]):
                # Of train/1.jpg and val/1.jpg, the folders in front tell which is meant.
                shared = [len(set(parts) & set(self._paths[index][-len(parts) - 1 :])) for index in shorter]
                return [index for index, count in zip(shorter, shared, strict=True) if count == max(shared)]
        return []

    @cached_property
    def _by_name(self) -> dict[Parts, list[int]]:
        return _index([_parts(frame.file_name) for frame in self._frames])

    @cached_property
    def _paths(self) -> list[Parts]:
        return [_parts(str(frame.path.absolute()) if frame.path else frame.file_name) for frame in self._frames]

    @cached_property
    def _by_id(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, frame in enumerate(self._frames):
            if frame.id is not None:
                found[str(frame.id)].append(index)
            elif (stem := Path(frame.file_name).stem).isdecimal():
                found[str(int(stem))].append(index)
        return found


def _parts(name: str) -> Parts:
    """The folders and file name, without the folders that only say that they hold images."""
    *folders, last = normalize("NFC", name).replace("\\", "/").split("/")  # macOS stores accents apart.
    return (*(folder for folder in folders if folder not in ("", ".", "..", "images", "JPEGImages", "labels")), last)


def _index(names: Sequence[Parts]) -> dict[Parts, list[int]]:
    """The positions of each name, with and without its suffix."""
    found = defaultdict(list)
    for index, parts in enumerate(names):
        for last in {parts[-1], os.path.splitext(parts[-1])[0]}:  # noqa: PTH122 (a Path costs ten times as much)
            found[(*parts[:-1], last)].append(index)
    return found
