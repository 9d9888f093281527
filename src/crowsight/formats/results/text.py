"""What the formats made of text files share."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import read_text

CLASS_LIST = "classes.txt"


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


def read_numbers(path: Path, lines: list[str], columns: range, form: str, delimiter: str | None = None) -> np.ndarray:
    """These columns of each line. `form` describes a good line, for the message about a bad one."""
    try:
        if not lines:
            return np.zeros((0, len(columns)))
        return np.loadtxt(lines, usecols=columns, delimiter=delimiter, comments=None, ndmin=2)
    except ValueError as error:
        if len(lines) == 1:
            raise CrowsightError(f"{path} has the row {lines[0][:120]!r}. Expected: {form}.") from error
        halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
        return np.vstack([read_numbers(path, half, columns, form, delimiter) for half in halves])


def read_named_rows(path: Path, form: str) -> tuple[list[str], np.ndarray]:
    """Rows of a name, which may hold spaces, and five numbers."""
    lines = read_lines(path)
    if short := next((line for line in lines[:1] + lines[-1:] if len(line.split()) < 6), None):
        raise CrowsightError(f"{path} has the row {short[:120]!r}. Expected: {form}.")
    return [line.rsplit(None, 5)[0] for line in lines], read_numbers(path, lines, range(-5, 0), form)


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
