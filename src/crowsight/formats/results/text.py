"""What the formats made of text files share."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np

from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.formats.class_lists import CLASS_LIST
from crowsight.formats.documents import read_text
from crowsight.formats.shapes import number
from crowsight.formats.tables import read_rows


def text_files(path: Path) -> Iterator[tuple[Path, str]]:
    """The files of results at or under a path, each with its relative name, less the suffix."""
    if path.is_file():
        yield path, path.stem
    for file in sorted(path.rglob("*.[tT][xX][tT]")):
        if file.name != CLASS_LIST and not file.name.startswith("._"):
            yield file, file.relative_to(path).as_posix()[:-4]


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))


def read_named_rows(path: Path, form: str) -> tuple[list[str], np.ndarray]:
    """Rows of a name, which may hold spaces, and five numbers. `form` describes them, for the message on a bad one."""
    lines = read_lines(path)
    with suppress(ValueError):  # Nearly all files are as a program wrote them, and NumPy reads those fastest.
        if lines:
            names = [name for name, _, _, _, _, _ in (line.rsplit(None, 5) for line in lines)]
            return names, np.loadtxt(lines, usecols=range(-5, 0), comments=None, ndmin=2)
    names, rows = [], []
    for line, fields in read_rows(path):
        if len(fields) < 6:
            raise CrowsightError(f"{path}, row {line}: found {len(fields)} values. Expected 6: {form}.")
        names.append(" ".join(fields[:-5]))
        rows.append([number(field, "a score or coordinate", f"{path}, row {line}") for field in fields[-5:]])
    return names, np.array(rows).reshape(-1, 5)


def image_name(frame: Frame) -> str:
    """The name without its suffix and without the folder that holds a benchmark's images, as servers want it."""
    *folders, name = PurePosixPath(frame.file_name).parts
    kept = [folder for folder in folders if folder not in ("/", "..", "images", "JPEGImages")]
    return "/".join([*kept, PurePosixPath(name).stem])


def write_image_file(folder: Path, frame: Frame, lines: Iterable[str]) -> None:
    path = folder / f"{image_name(frame)}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        raise name_clash(frame)
    path.write_text("".join(lines), encoding="utf-8")


def name_clash(frame: Frame) -> CrowsightError:
    return CrowsightError(
        f"{frame.file_name} and another image would both be called {image_name(frame)} in this format. "
        "Rename one, or use --format coco or csv."
    )
