"""Files of class names, a name a line."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from crowsight.formats.documents import read_text
from crowsight.formats.limits import MAX_CONFIG_BYTES
from crowsight.formats.tree import Tree, name_of

CLASS_LIST = "classes.txt"
CLASS_LIST_NAMES = (CLASS_LIST, "predefined_classes.txt", "labels.txt", "_classes.txt", "names.txt", "labelmap.txt")


def read_names(path: str) -> list[str]:
    return [one_line(line) for line in read_text(path, MAX_CONFIG_BYTES).splitlines() if line.strip()]


def listed_classes(tree: Tree) -> list[str]:
    """The names in the dataset's `classes.txt`, which keeps their order and the classes without a box."""
    files = [file for file in tree.files(".txt") if name_of(file).lower() == CLASS_LIST]
    return read_names(min(files, key=len)) if files else []


def write_names(path: Path, names: Iterable[str]) -> None:
    path.write_bytes("".join(f"{one_line(name)}\n" for name in names).encode())


def one_line(name: str) -> str:
    """A name without control characters, and in one of Unicode's spellings, so that what looks the same is."""
    return re.sub(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]", " ", unicodedata.normalize("NFC", name)).strip() or "_"
