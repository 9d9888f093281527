"""Telling a folder's format from the start of a few of its files."""

from collections.abc import Callable, Iterable
from itertools import islice

from crowsight.formats.documents import glimpse
from crowsight.formats.tree import folder_of

# Several, so that one broken file gets its own message and does not hide the whole folder.
_FILES_TO_TRY = 12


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
